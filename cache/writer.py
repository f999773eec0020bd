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
from qtgvqa.cache.records import (
    KINDS,
    CutRecord,
    FailureRecord,
    Record,
    SourceRecord,
    TextRecord,
    TileRecord,
    VideoRecord,
)
from qtgvqa.cache.shard import new_shard_name, write_shard

_MAX_UNSAVED_SECONDS = 45
_SHARD_BYTES = 32 << 20


class CacheWriter:
    """A context manager that saves what it holds on the way out, also after an error or Ctrl-C."""

    def __init__(self, path: Path, fingerprint: Fingerprint, format_name: str | None = None) -> None:
        """The format is by default the cache's own, or HDF5 for a new one."""
        path.mkdir(parents=True, exist_ok=True)
        self.existing = FeatureCache(path)
        if self.existing.fingerprint not in ({}, fingerprint):
            raise CacheError(
                f"{path} holds other features than this extraction makes: "
                f"{describe_difference(self.existing.fingerprint, fingerprint)}. Use another cache folder."
            )
        self._format = format_name or self.existing.format or "hdf5"
        if self.existing.format not in (None, self._format):
            raise CacheError(
                f"{path} is in {self.existing.format}, not {self._format}. `qtgvqa cache convert` makes a copy in it."
            )
        self._fingerprint = fingerprint
        self._unsaved: dict[str, list[tuple[Record, dict[str, NDArray]]]] = {kind: [] for kind in KINDS}
        self._retired: dict[str, Record] = {}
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
        earlier = self._latest_video(record.key)
        if isinstance(earlier, VideoRecord) and (record.is_imported or earlier.source_sha256 != record.source_sha256):
            # In a shard of its own, so that the old features stay retired if the new ones are ever lost.
            earlier = self.retire_video(record.key, "its file was replaced, and the new features are missing")
        self._add("videos", record, earlier, features=features, frame_indices=frame_indices)

    def add_text(self, record: TextRecord, features: NDArray[np.float16]) -> None:
        self._add("text", record, self.existing.sentences.get(record.key), features=features)

    def add_tiles(self, record: TileRecord, features: NDArray[np.float16]) -> None:
        self._add("tiles", record, self.existing.latest_tiles.get(record.key), features=features)

    def add_source(self, name: str, place: Path) -> None:
        self._add("sources", SourceRecord(name, str(place)), self.existing.sources.get(name))

    def add_cut(self, record: CutRecord) -> None:
        self._add("cuts", record, self.existing.cuts.get(record.key))

    def retire_video(self, name: str, cause: str) -> Record:
        """Keep a video's stored features from standing in for the file that replaced it."""
        self._retired[name] = self._add("failures", FailureRecord(name, cause), self._latest_video(name))
        return self._retired[name]

    def flush(self) -> None:
        for kind, rows in self._unsaved.items():
            if rows:
                arrays = {name: np.stack([values[name] for _, values in rows]) for name in KINDS[kind].arrays}
                path = self.existing.path / new_shard_name(kind, self._format)
                write_shard(path, kind, self._fingerprint, [record for record, _ in rows], arrays)
                rows.clear()
        self._saved_at = time.monotonic()

    def _latest_video(self, name: str) -> Record | None:
        return self._retired.get(name) or self.existing.videos.get(name) or self.existing.failures.get(name)

    def _add(self, kind: str, record: Record, earlier: Record | None, **arrays: NDArray) -> Record:
        if earlier:
            record = record._replace(generation=earlier.generation + 1)
        rows = self._unsaved[kind]
        rows.append((record, {name: arrays[name].astype(dtype) for name, dtype in KINDS[kind].arrays.items()}))
        is_full = arrays and len(rows) * rows[0][1]["features"].nbytes >= _SHARD_BYTES
        if is_full or time.monotonic() - self._saved_at > _MAX_UNSAVED_SECONDS:
            self.flush()
        return record
