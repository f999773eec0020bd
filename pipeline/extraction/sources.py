"""Which folder each name in a cache belongs to, so that one folder's video never takes the place of another's."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.records import VideoRecord
from qtgvqa.cache.shard import lost_retirements
from qtgvqa.features.digests import source_sha256, source_stamp
from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.videos import VideoFolder, is_picture_folder

_VIDEOS_COMPARED = 20  # to recognise a folder that has moved


def is_made_from(record: VideoRecord, path: Path) -> bool:
    if not (path.is_file() or path.is_dir()):
        return False
    return record.source_stamp == source_stamp(path) or record.source_sha256 == source_sha256(path)


def require_own_names(folder: VideoFolder, changed: Iterable[str], cache: FeatureCache) -> None:
    """`changed` are the names whose file here is not the one that the cache has, or had."""
    by_place = _by_place(changed, cache)
    by_place.pop(str(folder.path.resolve()), None)
    for place, names in by_place.items():
        if _belong_elsewhere(names, place, folder, cache):
            raise InputError(
                f"{cache.path} has {len(names):,} videos from {place or 'another folder'} under the names of other "
                f"videos in {folder.path}:{listing(names)}\nNothing was replaced. Give this folder a cache of its own "
                "with --cache (make: CACHE=DIR), or give --videos a folder above both, and name the videos "
                "by their paths in it, as in train/0.mp4 and test/0.mp4. "
                "If these files correct the others, add --replace."
            )


def point_out_absent(folder: VideoFolder, names: Iterable[str], cache: FeatureCache) -> None:
    """For cached names with no file here. One sheet may well name the videos of several folders."""
    for place, absent in _by_place(names, cache).items():
        if place in (None, str(folder.path.resolve())):
            say(f"{len(absent):,} cached videos are no longer in {folder.path}; their features stay as they are.")
        else:
            say(f"{len(absent):,} videos are not in {folder.path}, and stand for those in {place}:{listing(absent)}")


def outdated_videos(folder: VideoFolder, unchanged: Iterable[str], cache: FeatureCache) -> set[str]:
    """HDR videos that were stored before their pictures were converted."""
    unchecked = [name for name in unchanged if name not in cache.sources]
    if not unchecked:
        return set()
    from qtgvqa.features.video.hdr import is_hdr  # late, so that a rerun loads no decoder

    files = {name: folder.file_of(name) for name in unchecked}
    hdr_files = set()
    for path in set(files.values()):
        with suppress(VideoError):
            if is_hdr(path):
                hdr_files.add(path)
    return {name for name, path in files.items() if path in hdr_files}


def record_places(writer: CacheWriter, folder: VideoFolder, to_embed: Collection[str], others: Iterable[str]) -> None:
    """A video that is already stored keeps the place that it has."""
    cache = writer.existing
    here = folder.path.resolve()
    names = {name for name in to_embed if _place(name, cache) != str(here)}
    for name in sorted(names.union(name for name in others if name not in cache.sources)):
        writer.add_source(name, here)
    writer.flush()


def retire_replaced_videos(writer: CacheWriter, folder: VideoFolder) -> None:
    """Makes up for a dropped shard of failures, which may have named any video of the cache."""
    if not folder.path.is_dir():
        raise InputError(f"{folder.path}: no such folder, and the cache's videos must be checked against their files")
    with writer:
        for name, record in writer.existing.videos.items():
            if record.is_imported:
                continue
            with suppress(VideoError):
                path = folder.file_of(name)
                if path.exists() and not is_made_from(record, path):
                    writer.retire_video(name, "its file was replaced")
    for marker in lost_retirements(writer.existing.path):
        with suppress(FileNotFoundError):  # another part got there first
            marker.rename(marker.with_suffix(".damaged"))


def _place(name: str, cache: FeatureCache) -> str | None:
    return cache.sources[name].place if name in cache.sources else None


def _by_place(names: Iterable[str], cache: FeatureCache) -> dict[str | None, list[str]]:
    by_place: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(names):
        by_place[_place(name, cache)].append(name)
    return by_place


def _belong_elsewhere(names: list[str], place: str | None, folder: VideoFolder, cache: FeatureCache) -> bool:
    """Not if this is the same folder, moved or copied: then at least half of its videos are still the same."""
    if place and _holds_other_files(VideoFolder(Path(place)), folder, names):
        return True
    stored = [name for name, record in cache.videos.items() if not record.is_imported and _place(name, cache) == place]
    if not stored:
        return False
    files = {name: _file(folder, name) for name in sorted(stored)}
    shared = [(name, path) for name, path in files.items() if path]
    sample = shared[:: max(1, len(shared) // _VIDEOS_COMPARED)]
    same = sum(is_made_from(cache.videos[name], path) for name, path in sample)
    return not same or same < len(sample) / 2


def _holds_other_files(old_folder: VideoFolder, folder: VideoFolder, names: list[str]) -> bool:
    pairs = ((_file(old_folder, name), _file(folder, name)) for name in names)
    return any(old and new and source_sha256(old) != source_sha256(new) for old, new in pairs)


def _file(folder: VideoFolder, name: str) -> Path | None:
    with suppress(OSError, VideoError, InputError):
        path = folder.file_of(name)
        if path.is_file() or is_picture_folder(path):
            return path
    return None
