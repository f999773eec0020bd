"""What the cache knows about a video or a sentence besides its features. Fields are a shard's columns."""

import hashlib
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class VideoRecord(NamedTuple):
    key: str
    frame_count: int
    bad_packets: int
    precision: str
    source_stamp: str  # of an imported video: the digest of its features
    source_sha256: str
    generation: int = 0  # set by the writer; of two records with one key, the higher one counts

    @property
    def is_imported(self) -> bool:
        """Then nothing is known of its file."""
        return not self.source_sha256


class FailureRecord(NamedTuple):
    """Retires a video's features when its file was replaced, or says why an import has none."""

    key: str
    cause: str
    generation: int = 0


class TextRecord(NamedTuple):
    key: str
    was_cut: bool
    precision: str
    generation: int = 0


class TileRecord(NamedTuple):
    """The tokens of one picture tiled from a video's frames. They count while the video is still this file."""

    key: str
    precision: str
    source_sha256: str
    generation: int = 0


class SourceRecord(NamedTuple):
    """Where a video's name belongs. A video without one was stored before HDR pictures were converted."""

    key: str
    place: str  # the folder of videos, or the imported file
    generation: int = 0


class CutRecord(NamedTuple):
    """As much of a long question as fits into the text tower together with each of its options."""

    key: str
    question: str
    generation: int = 0


Record = VideoRecord | FailureRecord | TextRecord | TileRecord | SourceRecord | CutRecord


class Kind(NamedTuple):
    record: type[Record]
    arrays: dict[str, str]  # each array's name and type


# In the order of writing: a replaced video is retired first, and its new features appear after their tiles.
KINDS = {
    "failures": Kind(FailureRecord, {}),
    "sources": Kind(SourceRecord, {}),
    "tiles": Kind(TileRecord, {"features": "<f2"}),
    "videos": Kind(VideoRecord, {"features": "<f2", "frame_indices": "<i8"}),
    "text": Kind(TextRecord, {"features": "<f2"}),
    "cuts": Kind(CutRecord, {}),
}

IMPORTED = "features:"

# The files and the order that features/folders.py takes for a folder's frames. This package may not import that one.
_FRAME = re.compile(r"(?!\.)\D*\d.*\.(avif|bmp|jp2|jpe?g|pgm|png|ppm|tiff?|webp)", re.IGNORECASE | re.DOTALL)
_DIGITS = re.compile(r"\d+")


def features_digest(features: NDArray[np.float16]) -> str:
    """Stands for the content of a video that came without a file."""
    return IMPORTED + hashlib.sha256(np.ascontiguousarray(features).data).hexdigest()


def source_stamp(path: Path) -> str:
    """Changes whenever the content of a file, or of a folder's frames, does."""
    if not path.is_dir():
        return _stamp(path.stat())
    # A link that leads nowhere is left for the decoder to name.
    stamps = sorted(f"{frame.name}/{_stamp(frame.stat(follow_symlinks=frame.is_file()))}" for frame in _frames(path))
    return "pictures:" + hashlib.sha256(os.fsencode("/".join(stamps))).hexdigest()


def _stamp(status: os.stat_result) -> str:
    """Unlike the modification time, the change time cannot be set back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def source_sha256(path: Path) -> str:
    """Of a folder: the digest of its frames' digests in order, so their names count for nothing else."""
    return _sha256(path, source_stamp(path))


@lru_cache(maxsize=1024)  # more than the videos that extraction has under way
def _sha256(path: Path, _stamp: str) -> str:
    if not path.is_dir():
        return _file_sha256(path)
    frames = sorted(_frames(path), key=lambda frame: (list(map(int, _DIGITS.findall(frame.name))), frame.name))
    digests = [_file_sha256(Path(frame)) if frame.is_file() else "" for frame in frames]
    return hashlib.sha256("/".join(digests).encode()).hexdigest()


def _file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _frames(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if _FRAME.fullmatch(entry.name) and not entry.is_dir()]


def is_made_from(record: VideoRecord, path: Path) -> bool:
    if not (path.is_file() or path.is_dir()):
        return False
    return record.source_stamp == source_stamp(path) or record.source_sha256 == source_sha256(path)
