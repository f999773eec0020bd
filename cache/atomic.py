"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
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
    with ExitStack() as cleanup:
        temporaries = {}
        for path, content in contents.items():
            if content is not None:
                temporaries[path] = cleanup.enter_context(_temporary_beside(path))
                with _naming(path), _synced(temporaries[path]) as file:
                    file.write(content)
        for path in contents:
            if path != next(iter(temporaries), None):
                path.unlink(missing_ok=True)
        for path, temporary in temporaries.items():
            with _naming(path):
                temporary.replace(path)


@contextmanager
def appearing_whole(path: Path) -> Iterator[BinaryIO]:
    """For a file too large to be built in memory."""
    with _temporary_beside(path) as temporary, _naming(path):
        with _synced(temporary) as file:
            yield file
        temporary.replace(path)


@contextmanager
def _temporary_beside(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f".{uuid4().hex}.tmp")
    try:
        yield temporary
    finally:
        with suppress(OSError):  # on a read-only disk, even a file that is not there cannot be removed
            temporary.unlink()


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("w+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error names the user's file, not our temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
