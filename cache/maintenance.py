"""Whole caches: summarised, checked, and copied into the other format."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any

from qtgvqa.cache.errors import CacheError, DamagedShardError, NewerShardError
from qtgvqa.cache.formats import SUFFIXES, format_of
from qtgvqa.cache.reader import FeatureCache, common_fingerprint
from qtgvqa.cache.records import FailureRecord
from qtgvqa.cache.shard import BROKEN_SEAL, FATAL, Shard, fatal_among, open_shards, seal_of, shard_paths, write_shard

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
    saved_rows: int = 0  # the sound ones of the shards that were dropped


def verify(path: Path, *, drop: bool = False, progress: Progress = iter) -> Verification:
    """Reads every row of every shard. `drop` sets the damaged shards aside, and keeps their sound rows in new ones."""
    seals = {shard_path: seal_of(shard_path) for shard_path in _require_shards(path)}
    fatal = fatal_among(seals)
    result = Verification()
    one_of_each_fingerprint = {}
    for shard_path in progress(list(seals)):
        if shard_path in fatal or seals[shard_path] == "broken":
            result.damaged[shard_path] = FATAL if shard_path in fatal else BROKEN_SEAL
            continue
        try:
            shard = _read_whole(Shard.open(shard_path))
        except DamagedShardError as error:
            result.damaged[shard_path] = error.cause
        else:
            result.intact += 1
            one_of_each_fingerprint[str(shard.fingerprint)] = shard
    common_fingerprint(list(one_of_each_fingerprint.values()))
    for shard_path in result.damaged if drop else ():
        saved = 0 if shard_path in fatal else _save_sound_rows(shard_path)
        result.saved_rows += saved
        are_retirements_lost = shard_path.name.startswith("failures-") and not saved
        shard_path.rename(f"{shard_path}.{'unchecked' if are_retirements_lost else 'damaged'}")
    return result


def _save_sound_rows(path: Path) -> int:
    """Under a new name, since a running job knows the old one's rows by number. It keeps its age and its origin."""
    try:
        shard = Shard.open(path)
        rows = shard.sound_rows()
    except (DamagedShardError, NewerShardError):  # the damage may be in the version number
        return 0
    if rows:
        name = f"{path.name.partition('.')[0]}.saved-{token_hex(4)}{SUFFIXES[format_of(path)]}"
        _copy_rows(shard, rows, path.with_name(name))
    return len(rows)


def _copy_rows(shard: Shard, rows: list[int], copy: Path) -> None:
    write_shard(copy, shard.kind, shard.fingerprint, [shard.records[row] for row in rows], shard.read_all(rows))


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
            _copy_rows(shard, rows, copy)
    return format_name


def _is_intact(path: Path) -> bool:
    try:
        _read_whole(*open_shards([path]))
    except DamagedShardError:
        return False
    return True


def _read_whole(shard: Shard) -> Shard:
    shard.read_all(range(len(shard.records)))
    return shard


def _require_shards(path: Path) -> list[Path]:
    if paths := shard_paths(path):
        return paths
    raise CacheError(f"{path}: holds no shards")
