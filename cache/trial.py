"""Tries HDF5 shards that no seal vouches for in a child process, where a hang or a crash does no harm."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from qtgvqa.cache.errors import CacheError

# Of processor time, so that a slow disk is never taken for damage. A sound shard needs under a tenth of a second.
_MAX_SECONDS = 3
_FATAL_SIGNALS = (signal.SIGPROF, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE)
_READY, _SURVIVED = b">", b"."


def fatal_shards(paths: Sequence[Path]) -> set[Path]:
    """Those that make the HDF5 library hang or crash."""
    fatal = set()
    untried = list(paths)
    while untried:
        names = json.dumps([str(path) for path in untried]).encode()
        child = subprocess.run([sys.executable, "-P", "-m", __name__], input=names, capture_output=True, check=False)
        if child.returncode == 0:
            break
        survived = child.stdout.count(_SURVIVED)
        if _READY not in child.stdout or -child.returncode not in _FATAL_SIGNALS:
            raise CacheError(f"{untried[0].parent}: the check of its shards ended with status {child.returncode}")
        fatal.add(untried[survived])
        del untried[: survived + 1]
    return fatal


def _read_structure(path: str) -> None:
    """An error is left for the real reading to meet and to explain."""
    with suppress(Exception), h5py.File(path, "r", locking=False) as file:
        for name in file.attrs:
            with suppress(Exception):
                file.attrs[name]
        for name in file:
            with suppress(Exception):
                file[name][: 1 if name == "features" else None]


def _try_each() -> None:
    os.write(sys.stdout.fileno(), _READY)
    for path in json.load(sys.stdin):
        signal.setitimer(signal.ITIMER_PROF, _MAX_SECONDS)
        _read_structure(path)
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.write(sys.stdout.fileno(), _SURVIVED)


if __name__ == "__main__":
    _try_each()
