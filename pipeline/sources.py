"""Which folder each name in a cache belongs to, so that one folder's video never takes the place of another's."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.records import is_made_from
from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.datasets.videos import VideoFolder
from qtgvqa.pipeline.errors import InputError, listing

_VIDEOS_COMPARED = 20  # to recognise a folder that has moved


def require_own_names(folder: VideoFolder, changed: Iterable[str], cache: FeatureCache) -> None:
    """`changed` are the names whose file here is not the one that the cache has, or had."""
    by_place: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(changed):
        by_place[_place(name, cache)].append(name)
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
    cache, here = writer.existing, folder.path.resolve()
    names = {name for name in to_embed if _place(name, cache) != str(here)}
    for name in sorted(names.union(name for name in others if name not in cache.sources)):
        writer.add_source(name, here)
    writer.flush()


def _place(name: str, cache: FeatureCache) -> str | None:
    return cache.sources[name].place if name in cache.sources else None


def _belong_elsewhere(names: list[str], place: str | None, folder: VideoFolder, cache: FeatureCache) -> bool:
    """Not if this is the same folder, moved or copied: then at least half of its videos are still the same."""
    if not any(name in cache.videos for name in names):  # all retired, so there is nothing to compare
        old_folder = VideoFolder(Path(place)) if place else None
        if not (old_folder and any(_file(old_folder, name) for name in names)):
            return False
    stored = [name for name, record in cache.videos.items() if not record.is_imported and _place(name, cache) == place]
    shared = [(name, path) for name in sorted(stored) if (path := _file(folder, name))]
    sample = shared[:: max(1, len(shared) // _VIDEOS_COMPARED)]
    same = sum(is_made_from(cache.videos[name], path) for name, path in sample)
    return not same or same < len(sample) / 2


def _file(folder: VideoFolder, name: str) -> Path | None:
    with suppress(OSError, VideoError, InputError):
        if (path := folder.file_of(name)).is_file():
            return path
    return None
