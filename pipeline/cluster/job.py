"""What runs on the node: one call, stopped in good order and requeued when Slurm takes the node away."""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import submitit
from submitit.helpers import DelayedSubmission

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.cluster.queue import read_queue
from qtgvqa.pipeline.common.allowance import usable_cores
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import Terminated, explain
from qtgvqa.pipeline.common.process import collect_garbage_rarely, stopping_on

_SECONDS_TO_SAVE = 25


class JobFiles:
    """What a job leaves for those who watch it."""

    def __init__(self, folder: Path, label: str) -> None:
        self.messages = folder / f"{label}.log"
        self.output = folder / f"{label}.out"
        self.status = folder / f"{label}.status"
        # submitit would hand it back only as a traceback, and would ask sacct, which needs accounting.
        self.error = folder / f"{label}.error"


class NodeJob:
    def __init__(self, call: Callable[[], object], files: JobFiles) -> None:
        # Unpacking it imports torch and the user's model, which must wait until signals and errors are handled.
        self._packed_call = pickle.dumps(call)
        self.files = files

    def __call__(self) -> None:
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
        collect_garbage_rarely()
        self.files.status.unlink(missing_ok=True)
        self.files.error.unlink(missing_ok=True)
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        status = 1
        with stopping_on(signal.SIGTERM, warning, seconds_to_save=_SECONDS_TO_SAVE) as arrived, suppress(Terminated):
            status = self._run()
        if not (status and arrived):
            write_atomically(self.files.status, str(status).encode())
        # Pre-emption with a grace time leaves the job running. One that was cancelled must not come back.
        elif signal.SIGTERM not in arrived or _is_still_running():
            signal.raise_signal(warning)  # now that the work is saved, submitit's own handler requeues the job
        if status:
            sys.exit(status)

    def checkpoint(self) -> DelayedSubmission:
        """What submitit requeues. Each stage goes on from what it has saved."""
        return DelayedSubmission(self)

    def _run(self) -> int:
        """Returns the exit status that the same command would have."""
        with (
            self.files.output.open("w", errors="backslashreplace") as output,
            self.files.messages.open("a", buffering=1, errors="backslashreplace") as messages,
            redirect_stdout(output),
            redirect_stderr(messages),
        ):
            try:
                pickle.loads(self._packed_call)()
            except Exception as error:
                message, status = explain(error) or (traceback.format_exc(), 1)
                say(f"Error: {message}")
                write_atomically(self.files.error, message.encode(errors="backslashreplace"))
                return status
        return 0


def _is_still_running() -> bool:
    entry = read_queue().get(submitit.JobEnvironment().job_id)
    return entry is not None and entry.state == "RUNNING"
