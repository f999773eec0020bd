"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


def unfinished_files(folder: Path) -> list[Path]:
    """Writes that are under way, or whose job was killed."""
    return list(folder.glob(f".{'[0-9a-f]' * 32}.tmp"))


def write_atomically(path: Path, content: bytes) -> None:
    replace_together({path: content})


def replace_together(contents: Mapping[Path, bytes | None]) -> None:
    """None removes a file. A full disk changes nothing, and a kill leaves no old file beside a new one."""
    temporaries = {}
    try:
        for path, content in contents.items():
            if content is not None:
                temporaries[path] = _temporary_beside(path)
                with temporaries[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for path in contents:
            if path != next(iter(temporaries), None):
                path.unlink(missing_ok=True)
        for path, temporary in temporaries.items():
            temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):  # on a read-only disk, even a file that is not there cannot be removed
                temporary.unlink()


@contextmanager
def appearing_whole(path: Path) -> Iterator[BinaryIO]:
    """For a file too large to be built in memory."""
    temporary = _temporary_beside(path)
    try:
        with temporary.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.tmp")
