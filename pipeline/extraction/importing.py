"""Takes frame features that another tool made into a cache, and keeps different kinds of them apart."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.records import VideoRecord, features_digest
from qtgvqa.features.clip.backbone import Backbone
from qtgvqa.features.sampling import DEFAULT_SAMPLING, MAX_FRAMES_SAMPLED
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.common.recipe import (
    EXTRACTED,
    IMPORTED,
    NORMALISED,
    Recipe,
    note_weights,
    recipe_for,
    stored_fingerprint,
)
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.reading import read_all_annotations
from qtgvqa.pipeline.extraction import feature_files, tem_adapter_file
from qtgvqa.pipeline.extraction.feature_arrays import (
    Entry,
    FlawError,
    WidthError,
    checked,
    frame_identities,
    is_normalised,
    sampled,
    spread,
)
from qtgvqa.pipeline.extraction.feature_names import by_video, whole_videos
from qtgvqa.pipeline.extraction.plan import Extraction

_VIDEOS_SURVEYED = 25  # to tell what kind of features a source holds; every video is then held to that
_LOWEST_COSINE_OF_THE_SAME = 0.99  # precision and colour conversion leave about 0.997
_KINDS = {
    EXTRACTED: "CLIP's own output for the clips that `extract` samples",
    IMPORTED: "CLIP's own output for frames that another tool chose",
    NORMALISED: "normalised features of frames that another tool chose",
}


@dataclass(frozen=True)
class _Source:
    path: Path
    entries: dict[str, Entry]  # by the video's name in the questions
    is_tem_adapters: bool = False
    stated: Fingerprint = field(default_factory=dict)  # by a file that `export` wrote

    def values(self, video: str, width: int) -> NDArray[np.float32]:
        if video not in self.entries:
            raise FlawError("is missing")
        return checked(self.entries[video].read(), width)

    def features(self, video: str, recipe: Recipe) -> NDArray[np.float16]:
        """[clips, frames a clip, width]."""
        values = self.values(video, recipe.backbone.width)
        if recipe.origin == NORMALISED and not is_normalised(values):
            raise FlawError("is not scaled to length 1, unlike the others")
        if recipe.origin != NORMALISED and is_normalised(values):
            raise FlawError("is scaled to length 1, unlike the others")
        return sampled(values, recipe.shape) if recipe.origin == EXTRACTED else spread(values, recipe.shape)

    def cause(self, video: str, flaw: FlawError) -> str:
        return f"its entry in {self.entries[video].place if video in self.entries else self.path} {flaw}"


def import_features(
    path: Path,
    cache: Path,
    annotations: Sequence[Path],
    *,
    columns: NamedColumns | None = None,
    key: str | None = None,
    as_extracted: bool = False,
    backbone: str | None = None,
    weights: Path | None = None,
    clips: int | None = None,
    frames: int | None = None,
    resize: str | None = None,
    format: str | None = None,
    replace: bool = False,
) -> Extraction:
    """The options say how the features were made. `replace` lets them correct those that came from elsewhere."""
    files = read_all_annotations(dict.fromkeys(annotations), columns)
    say(*(file.column_summary for file in files))
    videos = whole_videos(files)
    recipe = recipe_for(cache, backbone, weights, clips, frames, resize)
    stored = stored_fingerprint(cache)

    with _opened(path, files, videos, key) as source:
        sample, failures = _survey(source, videos, recipe.backbone)
        if not sample:  # nothing tells what kind of cache to begin
            return Extraction(failures=failures)
        recipe = dataclasses.replace(recipe, origin=_origin(source, sample, as_extracted))
        if own := _own_clips(source, sample, is_new_cache=not stored):
            wanted = clips or own[0], frames or own[1]
            if wanted != own and recipe.origin == EXTRACTED:
                raise InputError(f"{path} has {own[0]} clips of {own[1]} frames. Leave out --clips and --frames.")
            recipe = recipe.with_shape(*wanted)
        if source.is_tem_adapters and not source.stated:
            _require_confirmation(source, cache, recipe, names_backbone=bool(backbone or weights), resize=resize)
        _require_same_kind(source, cache, stored, recipe)
        say(f"Taking {path} for {_KINDS[recipe.origin]}, made with {recipe.backbone.architecture}.")

        with CacheWriter(cache, recipe.fingerprint, format) as writer:
            replaced = _videos_to_replace(source, recipe, writer.existing, replace)
            note_weights(cache, recipe.backbone)
            return _store(writer, source, recipe, videos, replaced)


@contextmanager
def _opened(path: Path, files: Sequence[Annotations], videos: list[str], key: str | None) -> Iterator[_Source]:
    if path.is_dir():
        yield _Source(path, by_video(path, feature_files.folder_entries(path, key), videos, key))
    elif not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    elif feature_files.is_array_file(path.name):
        with feature_files.archive_entries(path, key, videos) as keyed:
            yield _Source(path, by_video(path, keyed, videos, key))
    else:
        with feature_files.open_hdf5(path) as file:
            if tem_adapter_file.is_one(file):
                entries = tem_adapter_file.entries(path, file, files)
                yield _Source(path, entries, is_tem_adapters=True, stated=tem_adapter_file.stated_fingerprint(file))
            else:
                yield _Source(path, by_video(path, feature_files.hdf5_entries(path, file), videos, key))


def _survey(source: _Source, videos: list[str], backbone: Backbone) -> tuple[list[NDArray], dict[str, str]]:
    """Sound arrays from all over the source, and the causes of the failures that were met on the way."""
    sample: list[NDArray] = []
    failures = {}
    wrong_width = ""
    for video in random.Random(0).sample(videos, len(videos)):
        try:
            sample.append(source.values(video, backbone.width))
        except FlawError as flaw:
            failures[video] = source.cause(video, flaw)
            if isinstance(flaw, WidthError):
                wrong_width = f"{video}: {failures[video]}"
        if len(sample) == _VIDEOS_SURVEYED:
            break
    if wrong_width and not sample:
        raise InputError(
            f"{wrong_width}. None is as wide as those of {backbone.architecture}, whose text tower would embed the "
            "questions. Name the model that made them with --backbone."
        )
    return sample, failures


def _origin(source: _Source, sample: list[NDArray], as_extracted: bool) -> str:
    if 2 * sum(map(is_normalised, sample)) > len(sample):
        if as_extracted:
            raise InputError(f"{source.path}: its features are normalised, unlike extracted ones. Drop --as-extracted.")
        return NORMALISED
    if source.stated:
        return IMPORTED if source.stated.get("sampling") == IMPORTED else EXTRACTED
    return EXTRACTED if as_extracted or source.is_tem_adapters else IMPORTED


def _own_clips(source: _Source, sample: list[NDArray], is_new_cache: bool) -> tuple[int, ...] | None:
    """The clips and frames that the source has, if the cache should have them too."""
    if source.is_tem_adapters:
        return sample[0].shape[:2]
    shape, *others = {values.squeeze().shape[:-1] for values in sample}
    if is_new_cache and not others and len(shape) == 2 and shape[0] * shape[1] <= MAX_FRAMES_SAMPLED:
        return shape
    return None


def _require_confirmation(
    source: _Source, cache: Path, recipe: Recipe, names_backbone: bool, resize: str | None
) -> None:
    """Tem-adapter's published file must not pass, unasked, for the work of the cache's model of the same width."""
    published = Recipe(Backbone(), DEFAULT_SAMPLING)
    if recipe.backbone.width != published.backbone.width:
        return
    needed = []
    if not (recipe.backbone.is_openai_default or names_backbone):
        needed.append(f"--backbone {recipe.backbone.architecture} and any --weights")
    if recipe.shape.resize != published.shape.resize and not resize:
        needed.append(f"--resize {recipe.shape.resize}")
    if needed:
        raise InputError(
            f"{source.path} is laid out as Tem-adapter's file, which comes from OpenAI's ViT-B/32 on squashed frames, "
            f"and {cache} holds other features. If it was made as those were, confirm that with {', '.join(needed)}."
        )


def _require_same_kind(source: _Source, cache: Path, stored: Fingerprint, recipe: Recipe) -> None:
    if source.stated and (difference := describe_difference(source.stated, recipe.fingerprint)):
        raise InputError(f"{source.path} was made in another way than the options or the cache say: {difference}")
    origin = str(stored.get("sampling"))
    if origin in _KINDS and origin != recipe.origin:
        advice = "Import into a cache of its own, with --cache."
        if (origin, recipe.origin) == (EXTRACTED, IMPORTED):
            advice += " If each array has a row for every frame, or those very clips, add --as-extracted."
        raise InputError(
            f"{cache} holds {_KINDS[origin]}, and {source.path} is taken for {_KINDS[recipe.origin]}. "
            f"A model could tell the two apart, so they are never mixed. {advice}"
        )


def _videos_to_replace(source: _Source, recipe: Recipe, cache: FeatureCache, may_replace_any: bool) -> list[str]:
    """Those with other features in the cache. Unasked, a source replaces only what it brought there itself."""
    differing, flawed = [], []
    for video, digest in cache.contents(source.entries.keys() & cache.videos.keys()).items():
        try:
            features = source.features(video, recipe)
        except FlawError as flaw:
            flawed.append(f"{video}: {source.cause(video, flaw)}")
            continue
        if cache.videos[video].is_imported:
            is_same = features_digest(features) == digest
        else:
            is_same = _are_nearly_equal(features, cache.frames(video))
        if not is_same:
            differing.append(video)
    place = str(source.path.resolve())
    own = {video for video, record in cache.sources.items() if record.place == place}
    foreign = [video for video in differing if video not in own]
    if foreign and not may_replace_any:
        raise InputError(
            f"{cache.path} has other features than {source.path} for {len(foreign):,} videos:{listing(foreign)}\n"
            "Nothing was imported. If these correct them, add --replace. If these are other videos under the "
            "same names, give them a cache of their own."
        )
    if differing:
        say(f"Replacing the features of {len(differing):,} videos:{listing(differing)}")
    if flawed:
        say(f"{len(flawed):,} videos keep the features that the cache has:{listing(flawed)}")
    return differing


def _are_nearly_equal(first: NDArray, second: NDArray) -> bool:
    first = first.astype(np.float32)
    cosines = (first * second).sum(-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)
    return bool(cosines.mean() >= _LOWEST_COSINE_OF_THE_SAME)


def _store(writer: CacheWriter, source: _Source, recipe: Recipe, videos: list[str], replaced: list[str]) -> Extraction:
    kept = writer.existing.videos.keys() - set(replaced)
    lacking = [video for video in videos if video not in kept]
    result = Extraction(cached_videos=len(videos) - len(lacking), replaced_videos=replaced)
    place = source.path.resolve()
    with progress_bar("importing", len(lacking), "video") as bar:
        for video in lacking:
            try:
                features = source.features(video, recipe)
            except FlawError as flaw:
                result.failures[video] = source.cause(video, flaw)
                _note_failure(writer, video, result.failures[video])
            else:
                writer.add_source(video, place)
                record = VideoRecord(video, 0, 0, "imported", features_digest(features), "")
                writer.add_video(record, features, frame_identities(features))
                result.new_videos += 1
            bar.update()
    return result


def _note_failure(writer: CacheWriter, video: str, cause: str) -> None:
    """So that training can say why the video is missing."""
    earlier = writer.existing.failures.get(video)
    if not earlier or earlier.cause != cause:
        writer.retire_video(video, cause)
