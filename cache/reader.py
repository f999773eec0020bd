"""The index of a cache folder, derived from its shards, and reading through it."""

from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qtgvqa.cache.errors import CacheError, NotCachedError
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.formats import format_of
from qtgvqa.cache.records import FailureRecord, Record, TextRecord, TileRecord, VideoRecord
from qtgvqa.cache.shard import Shard, lost_retirements, shard_paths

_Index = dict[str, tuple[Shard, int]]
_Record = TypeVar("_Record")


class FeatureCache:
    """The cache as it was when opened. It writes nothing and takes no lock. Shapes are those of the default recipe."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.shards = [Shard.open(shard_path) for shard_path in shard_paths(self.path)]
        self.fingerprint = common_fingerprint(self.shards)
        self.format = format_of(self.shards[0].path) if self.shards else None
        self._video_index: _Index = {}
        self._text_index: _Index = {}
        self._tile_index: _Index = {}
        for shard in self.shards:
            index = {"text": self._text_index, "tiles": self._tile_index}.get(shard.kind, self._video_index)
            for row, record in enumerate(shard.records):
                key = record.key
                if isinstance(record, TileRecord):
                    key = _tile_key(record)
                if key not in index or record.generation > _record(index, key).generation:
                    index[key] = shard, row

        self.videos = _records(self._video_index, VideoRecord)
        self.failures = _records(self._video_index, FailureRecord)
        self.sentences = _records(self._text_index, TextRecord)
        for key in self.failures:
            del self._video_index[key]
        self._tile_index = {
            key: place for key, video in self.videos.items() if (place := self._tile_index.get(_tile_key(video)))
        }
        self.tiles = _records(self._tile_index, TileRecord)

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

    def origins(self, videos: Sequence[str], sentences: Sequence[str]) -> list[str]:
        """The shard of each, or "". Shards never change, so equal origins mean equal features, in either format."""
        places = [*map(self._video_index.get, videos), *map(self._text_index.get, sentences)]
        names = {shard: shard.path.name.partition(".")[0] for shard in self.shards}
        return [names[place[0]] if place else "" for place in places]

    def counts(self, record: Record) -> bool:
        """Whether this record of one of the shards is the one that stands for its key."""
        return any(
            records.get(record.key) is record for records in (self.videos, self.sentences, self.failures, self.tiles)
        )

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


def _records(index: _Index, record_type: type[_Record]) -> dict[str, _Record]:
    return {key: record for key, (shard, row) in index.items() if isinstance(record := shard.records[row], record_type)}


def _record(index: _Index, key: str) -> Record:
    shard, row = index[key]
    return shard.records[row]
