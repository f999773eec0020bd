"""One job at a time writes to a run folder."""

import errno
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from qtgvqa.pipeline.errors import InputError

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
    try:
        lock: BaseFileLock = FileLock(folder / ".lock", fallback_to_soft=False)
        lock.acquire(wait_seconds)
    except OSError as error:
        if error.errno not in _WITHOUT_FLOCK:
            raise
        # A plain lock file would outlive a killed job. A lease runs out, and a holder that has lost it stops.
        lock = SoftFileLease(folder / ".lease", lease_duration=_LEASE_SECONDS, on_compromise=lambda _: interrupt_main())
        lock.acquire(wait_seconds + 1.5 * _LEASE_SECONDS)
    return lock
