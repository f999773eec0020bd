"""What runs on the node: one call, stopped in good order and requeued when Slurm takes the node away."""

import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.helpers import DelayedSubmission

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.cluster.queue import read_queue
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import Terminated, explain, stopping_on


class JobFiles:
    """What a job leaves for those who watch it."""

    def __init__(self, folder: Path, label: str) -> None:
        self.messages = folder / f"{label}.log"
        self.output = folder / f"{label}.out"
        self.status = folder / f"{label}.status"
        # submitit would hand it back only as a traceback, and would ask sacct, which needs accounting.
        self.error = folder / f"{label}.error"


@dataclass(frozen=True)
class NodeJob:
    call: Callable[[], object]
    files: JobFiles

    def __call__(self) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        self.files.status.unlink(missing_ok=True)
        self.files.error.unlink(missing_ok=True)
        try:
            with stopping_on(signal.SIGTERM, warning):
                status = self._run()
        except Terminated:
            # Pre-emption with a grace time leaves the job running. One that was cancelled must not come back.
            if _is_still_running():
                signal.raise_signal(warning)  # now that the work is saved, submitit's own handler requeues the job
            sys.exit(1)
        write_atomically(self.files.status, str(status).encode())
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
                self.call()
            except Exception as error:
                message, status = explain(error) or (traceback.format_exc(), 1)
                say(f"Error: {message}")
                write_atomically(self.files.error, message.encode(errors="backslashreplace"))
                return status
        return 0


def _is_still_running() -> bool:
    entry = read_queue().get(submitit.JobEnvironment().job_id)
    return entry is not None and entry.state == "RUNNING"
