"""What the cache knows about a video or a sentence besides its features. Fields are a shard's columns."""

import hashlib
from pathlib import Path
from typing import NamedTuple


class VideoRecord(NamedTuple):
    key: str
    frame_count: int
    bad_packets: int
    precision: str
    source_stamp: str
    source_sha256: str
    generation: int = 0  # set by the writer; of two records with one key, the higher one counts


class FailureRecord(NamedTuple):
    """Retires a video's features when its file was replaced by one that cannot be read."""

    key: str
    cause: str
    generation: int = 0


class TextRecord(NamedTuple):
    key: str
    was_cut: bool
    precision: str
    generation: int = 0


Record = VideoRecord | FailureRecord | TextRecord
RECORD_TYPES: dict[str, type[Record]] = {"videos": VideoRecord, "failures": FailureRecord, "text": TextRecord}


def source_stamp(path: Path) -> str:
    """Changes whenever the content does. Unlike the modification time, the change time cannot be set back."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def source_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_made_from(record: VideoRecord, path: Path) -> bool:
    return record.source_stamp == source_stamp(path) or record.source_sha256 == source_sha256(path)
