"""What the cache knows about a video or a sentence besides its features. Fields are a shard's columns."""

import hashlib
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

FEATURES_DIGEST_PREFIX = "features:"


def features_digest(features: NDArray[np.float16]) -> str:
    """Stands for the content of a video that came without a file."""
    return FEATURES_DIGEST_PREFIX + hashlib.sha256(np.ascontiguousarray(features).data).hexdigest()
