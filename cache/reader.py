"""The index of a cache folder, derived from its shards, and reading through it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qtgvqa.cache.errors import CacheError, NotCachedError
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.formats import format_of
from qtgvqa.cache.records import (
    CutRecord,
    FailureRecord,
    Record,
    SourceRecord,
    TextRecord,
    TileRecord,
    VideoRecord,
    features_digest,
)
from qtgvqa.cache.shard import Shard, lost_retirements, open_shards, shard_paths

_Index = dict[str, tuple[Shard, int]]
_VIDEOS_AT_ONCE = 256


class FeatureCache:
    """The cache as it was when opened. It writes nothing and takes no lock. Shapes are those of the default recipe."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.shards = open_shards(shard_paths(self.path))
        self.fingerprint = common_fingerprint(self.shards)
        self.format = format_of(self.shards[0].path) if self.shards else None

        self._video_index = self._index("videos", "failures")
        self.videos = _records(self._video_index, VideoRecord)
        self.failures = _records(self._video_index, FailureRecord) | self._disputed_names()
        for key in self.failures:
            del self._video_index[key]
            self.videos.pop(key, None)

        self._text_index = self._index("text")
        self.sentences = _records(self._text_index, TextRecord)
        self.cut_sentences = {text for text, record in self.sentences.items() if record.was_cut}
        self.sources = _records(self._index("sources"), SourceRecord)
        self.cuts = _records(self._index("cuts"), CutRecord)

        self.latest_tiles = _records(self._index("tiles"), TileRecord)  # of whichever file had the name
        by_file = self._index("tiles", key_of=_tile_key)
        tile_keys = {name: _tile_key(video) for name, video in self.videos.items()}
        self._tile_index = {name: by_file[key] for name, key in tile_keys.items() if key in by_file}
        self.tiles = _records(self._tile_index, TileRecord)

    def _index(self, *kinds: str, key_of: Callable[[Any], str] = attrgetter("key")) -> _Index:
        """Of the records for one key, the highest generation counts, and among equals the oldest."""
        index: _Index = {}
        for shard in self.shards:
            if shard.kind in kinds:
                for row, record in enumerate(shard.records):
                    key = key_of(record)
                    if key not in index or record.generation > _record(index, key).generation:
                        index[key] = shard, row
        return index

    def _disputed_names(self) -> dict[str, FailureRecord]:
        """Jobs that ran at once, or caches that were poured together, may have given one name to different files."""
        disputed = {}
        for shard in self.shards:
            for record in shard.records if shard.kind == "videos" else ():
                assert isinstance(record, VideoRecord)
                chosen = self.videos.get(record.key)
                if not chosen or chosen.generation != record.generation or chosen.is_imported or record.is_imported:
                    continue
                if chosen.source_sha256 != record.source_sha256:
                    cause = "two different files were stored under this name"
                    disputed[record.key] = FailureRecord(record.key, cause, record.generation)
        return disputed

    def require_checked(self) -> None:
        if lost_retirements(self.path):
            raise CacheError(
                f"{self.path}: the list of replaced videos was damaged, so some features may be outdated. "
                "`qtgvqa extract` (make extract) checks them against the videos."
            )

    def frames(self, video: str) -> NDArray[np.float32]:
        """[8, 16, 512], as CLIP gives them, not normalised."""
        return self.stacked_frames([video])[0].astype(np.float32)

    def frame_count(self, video: str) -> int:
        """The number of frames that a player shows."""
        return self._extracted(video).frame_count

    def frame_indices(self, video: str) -> NDArray[np.int64]:
        """[8, 16]: the frame, counted from 0, that each embedding comes from."""
        self._extracted(video)
        return self.stacked_frame_indices([video])[0]

    def text(self, sentence: str) -> NDArray[np.float32]:
        """[512], not normalised."""
        return self.stacked_text([sentence])[0].astype(np.float32)

    def stacked_frames(self, videos: Sequence[str]) -> NDArray[np.float16]:
        """[videos, 8, 16, 512], opening each shard once."""
        return self._stack(self._video_index, videos, "features", np.float16)

    def stacked_frame_indices(self, videos: Sequence[str]) -> NDArray[np.int64]:
        """[videos, 8, 16]. For an imported video they only tell which of its frames are the same one."""
        return self._stack(self._video_index, videos, "frame_indices", np.int64)

    def stacked_text(self, sentences: Sequence[str]) -> NDArray[np.float16]:
        """[sentences, 512]."""
        return self._stack(self._text_index, sentences, "features", np.float16)

    def stacked_tiles(self, videos: Sequence[str]) -> NDArray[np.float16]:
        """[videos, 50, 512], from `extract --tiles`."""
        return self._stack(self._tile_index, videos, "features", np.float16)

    def contents(self, videos: Iterable[str]) -> dict[str, str]:
        """For each name, a digest that its copies share: of the file or, for an imported video, of the features."""
        records = (self.videos[name] for name in sorted(set(videos)))
        digests = {record.key: record.source_sha256 or record.source_stamp for record in records}
        unrecorded = [name for name, digest in digests.items() if not digest]  # imported by version 0.2.0
        for start in range(0, len(unrecorded), _VIDEOS_AT_ONCE):
            names = unrecorded[start : start + _VIDEOS_AT_ONCE]
            digests.update(zip(names, map(features_digest, self.stacked_frames(names)), strict=True))
        return digests

    def origins(self, videos: Sequence[str], sentences: Sequence[str]) -> list[str]:
        """The shard of each, or "". Shards never change, so equal origins mean equal features, in either format."""
        places = [*map(self._video_index.get, videos), *map(self._text_index.get, sentences)]
        names = {shard: shard.path.name.partition(".")[0] for shard in self.shards}
        return [names[place[0]] if place else "" for place in places]

    def counts(self, record: Record) -> bool:
        """Whether this record of one of the shards is the one that stands for its key."""
        indexes = self.videos, self.sentences, self.failures, self.tiles, self.sources, self.cuts
        return any(records.get(record.key) is record for records in indexes)

    def _extracted(self, video: str) -> VideoRecord:
        self._locate(self._video_index, video)
        if self.videos[video].is_imported:
            raise NotCachedError(f"{self.path}: {video!r} was imported, without its frame numbers")
        return self.videos[video]

    def _locate(self, index: _Index, key: str) -> tuple[Shard, int]:
        if key not in index:
            raise NotCachedError(f"{self.path}: {key!r} is not in the cache")
        return index[key]

    def _stack(self, index: _Index, keys: Sequence[str], name: str, dtype: DTypeLike) -> NDArray:
        wanted: dict[Shard, list[tuple[int, int]]] = defaultdict(list)
        for position, key in enumerate(keys):
            shard, row = self._locate(index, key)
            wanted[shard].append((position, row))
        stacked = np.empty(0, dtype)
        for shard, pairs in wanted.items():
            positions, rows = zip(*pairs, strict=True)
            values = shard.read(name, rows)
            if not stacked.size:
                stacked = np.empty((len(keys), *values.shape[1:]), dtype)
            stacked[list(positions)] = values
        return stacked


def common_fingerprint(shards: Sequence[Shard]) -> Fingerprint:
    for shard in shards:
        if difference := describe_difference(shard.fingerprint, shards[0].fingerprint):
            raise CacheError(
                f"{shard.path} and {shards[0].path.name} hold different kinds of features: "
                f"{difference}. Keep each kind in its own folder."
            )
    return shards[0].fingerprint if shards else {}


def _tile_key(record: VideoRecord | TileRecord) -> str:
    return f"{record.source_sha256}/{record.key}"


def _records[R](index: _Index, record_type: type[R]) -> dict[str, R]:
    records = ((key, shard.records[row]) for key, (shard, row) in index.items())
    return {key: record for key, record in records if isinstance(record, record_type)}


def _record(index: _Index, key: str) -> Record:
    shard, row = index[key]
    return shard.records[row]
