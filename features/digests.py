"""What tells whether a file, or a folder of pictures, is still the same."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from qtgvqa.features.folders import frame_names, in_natural_order


def source_stamp(path: Path) -> str:
    """Changes whenever the content does."""
    if not path.is_dir():
        return _stamp(path.stat())
    # A link that leads nowhere is left for the decoder to name.
    stamps = sorted(
        f"{name}/{_stamp(frame.stat(follow_symlinks=frame.is_file()))}" for name, frame in _frames(path).items()
    )
    return "pictures:" + hashlib.sha256(os.fsencode("/".join(stamps))).hexdigest()


def _stamp(status: os.stat_result) -> str:
    """Unlike the modification time, the change time cannot be set back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def source_sha256(path: Path) -> str:
    """A process reads each once, unless it changes. A folder's is that of its frames' digests, in their order."""
    return _sha256(path, source_stamp(path))


@lru_cache(maxsize=1024)  # more than the videos that extraction has under way
def _sha256(path: Path, _stamp: str) -> str:
    if not path.is_dir():
        return _file_sha256(path)
    frames = _frames(path)
    digests = [_file_sha256(path / name) if frames[name].is_file() else "" for name in in_natural_order(frames)]
    return hashlib.sha256("/".join(digests).encode()).hexdigest()


def _file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _frames(folder: Path) -> dict[str, os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        files = {entry.name: entry for entry in entries if not entry.is_dir()}
    return {name: files[name] for name in frame_names(files)}
