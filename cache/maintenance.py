"""Whole caches: summarised, checked, and copied into the other format."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtgvqa.cache.errors import CacheError, DamagedShardError
from qtgvqa.cache.formats import SUFFIXES, format_of
from qtgvqa.cache.reader import FeatureCache, common_fingerprint
from qtgvqa.cache.records import FailureRecord
from qtgvqa.cache.shard import Shard, shard_paths, write_shard

Progress = Callable[[list[Any]], Iterable[Any]]  # wraps the list of shards, as tqdm does


def summarise(cache: FeatureCache) -> dict[str, Any]:
    """From the shards' indexes alone."""
    videos, sentences = cache.videos.values(), cache.sentences.values()
    return {
        "format": cache.format,
        "shards": len(cache.shards),
        "bytes": sum(shard.path.stat().st_size for shard in cache.shards),
        "fingerprint": cache.fingerprint,
        "videos": len(videos),
        "video_precisions": Counter(video.precision for video in videos),
        "tiles": len(cache.tiles),
        "sentences": len(sentences),
        "sentence_precisions": Counter(sentence.precision for sentence in sentences),
        "cut_sentences": sum(sentence.was_cut for sentence in sentences),
        "bad_packets": {video.key: video.bad_packets for video in videos if video.bad_packets},
        "retired": {name: failure.cause for name, failure in cache.failures.items()},
    }


@dataclass
class Verification:
    intact: int = 0
    damaged: dict[Path, str] = field(default_factory=dict)  # a shard, and the cause


def verify(path: Path, *, drop: bool = False, progress: Progress = iter) -> Verification:
    """Reads every row of every shard. `drop` renames the damaged shards, so that they no longer count."""
    result, one_of_each_fingerprint = Verification(), {}
    for shard_path in progress(_require_shards(path)):
        try:
            shard = _read_whole(shard_path)
        except DamagedShardError as error:
            result.damaged[shard_path] = error.cause
        else:
            result.intact += 1
            one_of_each_fingerprint[str(shard.fingerprint)] = shard
    common_fingerprint(list(one_of_each_fingerprint.values()))
    if drop:
        for shard_path in result.damaged:
            shard_path.rename(f"{shard_path}.{'unchecked' if shard_path.name.startswith('failures-') else 'damaged'}")
    return result


def convert(source: Path, out: Path, format_name: str | None = None, *, progress: Progress = iter) -> str:
    """Copies a cache, by default into the format that it does not have. Returns the copy's format."""
    _require_shards(source)
    cache = FeatureCache(source)
    cache.require_checked()
    format_name = format_name or next(name for name in SUFFIXES if name != cache.format)
    # Shards keep their names, so a conversion that was stopped can tell what it has done.
    copies = {
        shard: out / (shard.path.name.removesuffix(SUFFIXES[format_of(shard.path)]) + SUFFIXES[format_name])
        for shard in cache.shards
    }
    out.mkdir(parents=True, exist_ok=True)
    done = set(shard_paths(out))
    if out.samefile(source) or done - set(copies.values()):
        raise CacheError(f"{out} already holds a cache. Convert into a new folder.")
    for shard, copy in progress(list(copies.items())):
        # Superseded features are left out, so that half a copy lacks videos but never has outdated ones.
        rows = [
            row for row, record in enumerate(shard.records) if isinstance(record, FailureRecord) or cache.counts(record)
        ]
        if rows and not (copy in done and _is_intact(copy)):
            write_shard(copy, shard.kind, shard.fingerprint, [shard.records[row] for row in rows], shard.read_all(rows))
    return format_name


def _is_intact(path: Path) -> bool:
    try:
        _read_whole(path)
    except DamagedShardError:
        return False
    return True


def _read_whole(path: Path) -> Shard:
    shard = Shard.open(path)
    shard.read_all(range(len(shard.records)))
    return shard


def _require_shards(path: Path) -> list[Path]:
    if paths := shard_paths(path):
        return paths
    raise CacheError(f"{path}: holds no shards")
