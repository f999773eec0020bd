"""One job at a time writes to a run folder."""

import errno
import signal
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError

_WITHOUT_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LEASE_SECONDS = 30.0


@contextmanager
def locked(folder: Path, wait_seconds: float) -> Iterator[None]:
    try:
        lock = _acquired(folder, wait_seconds)
    except Timeout as error:
        raise InputError(f"{folder}: another job is writing here. Wait, or use another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _acquired(folder: Path, wait_seconds: float) -> BaseFileLock:
    def stop(_: object) -> None:
        say(f"{folder}: this job has lost its lease on the folder, so it stops.")
        # A job that a script puts in the background ignores SIGINT. Only our own commands handle SIGTERM.
        interrupt_main(signal.SIGTERM if callable(signal.getsignal(signal.SIGTERM)) else signal.SIGINT)

    try:
        lock: BaseFileLock = FileLock(folder / ".lock", fallback_to_soft=False)
        lock.acquire(wait_seconds)
    except OSError as error:
        if error.errno not in _WITHOUT_FLOCK:
            raise
        # A plain lock file would outlive a killed job. A lease runs out, and a holder that has lost it stops.
        lock = SoftFileLease(folder / ".lease", lease_duration=_LEASE_SECONDS, on_compromise=stop)
        lock.acquire(wait_seconds + 1.5 * _LEASE_SECONDS)
    return lock
