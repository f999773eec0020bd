"""What runs on the node: one qtgvqa command, stopped in good order and requeued when Slurm takes the node away."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import submitit
from submitit.helpers import DelayedSubmission

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.allowance import usable_cores
from qtgvqa.pipeline.cluster.queue import read_queue

_SECONDS_TO_SAVE = 25


class JobFiles:
    """What a job leaves for those who watch it."""

    def __init__(self, folder: Path, label: str) -> None:
        self.messages, self.output, self.status = (folder / f"{label}.{end}" for end in ("log", "out", "status"))


class CommandJob:
    """The command is a process of its own, so this one is free to answer signals whatever that one does."""

    def __init__(self, arguments: list[str], files: JobFiles) -> None:
        self._arguments, self._files = arguments, files
        self._process: subprocess.Popen[bytes] | None = None
        self._was_told_to_stop = False

    def __call__(self) -> None:
        warning = submitit.JobEnvironment._usr_sig()
        signal.signal(signal.SIGTERM, self._note_stop)
        self._files.status.unlink(missing_ok=True)
        with self._files.output.open("wb") as output, self._files.messages.open("ab") as messages:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "qtgvqa.pipeline", *self._arguments],
                env={"OMP_NUM_THREADS": str(usable_cores())} | dict(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=messages,
                # Slurm warns every process of the job, and by default that signal kills.
                preexec_fn=lambda: signal.signal(warning, signal.SIG_IGN),
            )
        while (status := self._process.poll()) is None:  # in wait(), a signal handler could not wait as well
            time.sleep(0.2)
        if status and self._was_told_to_stop:
            # Pre-emption with a grace time leaves the job running. One that was cancelled must not come back.
            if _is_still_running():
                signal.raise_signal(warning)
        else:
            write_atomically(self._files.status, str(status).encode())
        if status:
            sys.exit(status if status > 0 else 128 - status)

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls this on Slurm's warning, and then requeues the job."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_SAVE)
        if self._was_told_to_stop and not _is_still_running():  # cancelled while it saved
            sys.exit(1)
        return DelayedSubmission(CommandJob(self._arguments, self._files))

    def _note_stop(self, *_: object) -> None:
        self._was_told_to_stop = True
        if self._process:
            self._process.terminate()


def _is_still_running() -> bool:
    entry = read_queue().get(submitit.JobEnvironment().job_id)
    return entry is not None and entry.state == "RUNNING"
