"""Collects new embeddings and writes them out as shards."""

import tempfile
import time
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache.errors import CacheError
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.reader import FeatureCache
from qtgvqa.cache.records import FailureRecord, Record, TextRecord, VideoRecord
from qtgvqa.cache.shard import write_shard

_ROWS_PER_SHARD = {"videos": 256, "text": 32_768, "failures": 1}  # 32 MB of features
_MAX_UNSAVED_SECONDS = 45


class CacheWriter:
    """A context manager that saves what it holds on the way out, also after an error or Ctrl-C."""

    def __init__(self, path: Path, fingerprint: Fingerprint) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.existing = FeatureCache(path)
        if self.existing.fingerprint not in ({}, fingerprint):
            raise CacheError(
                f"{path} holds other features than this extraction makes: "
                f"{describe_difference(self.existing.fingerprint, fingerprint)}. Use another cache folder."
            )
        self._fingerprint = fingerprint
        self._unsaved: dict[str, list[tuple[Record, dict[str, NDArray]]]] = {kind: [] for kind in _ROWS_PER_SHARD}
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def check_writable(self) -> None:
        """Fail now, not after the first shard's worth of work."""
        try:
            tempfile.TemporaryFile(dir=self.existing.path).close()
        except OSError as error:
            raise CacheError(f"{self.existing.path}: cannot write here ({error.strerror})") from error

    def add_video(self, record: VideoRecord, features: NDArray[np.float16], frame_indices: NDArray[np.int64]) -> None:
        """Features are [8, 16, 512], frame indices [8, 16]."""
        earlier = self.existing.videos.get(record.key) or self.existing.failures.get(record.key)
        self._add(
            "videos",
            record,
            earlier,
            features=features.astype("<f2"),
            frame_indices=frame_indices.astype("<i8"),
        )

    def add_text(self, record: TextRecord, features: NDArray[np.float16]) -> None:
        self._add("text", record, self.existing.sentences.get(record.key), features=features.astype("<f2"))

    def retire_video(self, name: str, cause: str) -> None:
        """Keep a video's stored features from standing in for the unreadable file that replaced it."""
        self._add("failures", FailureRecord(name, cause), self.existing.videos[name])

    def flush(self) -> None:
        for kind, rows in self._unsaved.items():
            if rows:
                arrays = {name: np.stack([values[name] for _, values in rows]) for name in rows[0][1]}
                write_shard(self.existing.path, kind, self._fingerprint, [record for record, _ in rows], arrays)
                rows.clear()
        self._saved_at = time.monotonic()

    def _add(self, kind: str, record: Record, earlier: Record | None, **arrays: NDArray) -> None:
        if earlier:
            record = record._replace(generation=earlier.generation + 1)
        self._unsaved[kind].append((record, arrays))
        is_full = len(self._unsaved[kind]) >= _ROWS_PER_SHARD[kind]
        if is_full or time.monotonic() - self._saved_at > _MAX_UNSAVED_SECONDS:
            self.flush()
