"""Works out what a cache lacks, without loading torch or a decoder."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qtgvqa.cache import CacheError, CacheWriter, FeatureCache
from qtgvqa.cache.records import TextRecord, TileRecord, VideoRecord
from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.common.recipe import Recipe
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.videos import VideoFolder
from qtgvqa.pipeline.extraction.sources import (
    is_made_from,
    outdated_videos,
    point_out_absent,
    record_places,
    require_own_names,
)


@dataclass
class Extraction:
    new_videos: int = 0
    cached_videos: int = 0
    replaced_videos: list[str] = field(default_factory=list)  # those of the new ones that had other features before
    new_tiles: int = 0
    new_sentences: int = 0
    cached_sentences: int = 0
    cut_sentences: int = 0  # of new and cached alike
    shortened_questions: int = 0  # so that their options fit
    cut_options: int = 0  # too long even on their own
    fallback_share: float = 0  # of the options, in percent, whose statement is the question followed by the option
    failures: dict[str, str] = field(default_factory=dict)  # a video's name, and the cause

    def enter(self, done: "Work", failures: Mapping[str, str]) -> None:
        self.failures |= failures
        self.new_videos = len(done.to_embed - self.failures.keys())
        self.new_tiles = len(done.to_tile - self.failures.keys())
        self.new_sentences = len(done.sentences)


@dataclass(frozen=True)
class Work:
    files: Mapping[str, Path] = field(default_factory=dict)  # of the videos to embed or to tile
    to_embed: set[str] = field(default_factory=set)
    to_tile: set[str] = field(default_factory=set)
    sentences: list[str] = field(default_factory=list)
    to_shorten: list[Question] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.files or self.sentences or self.to_shorten)


def plan_work(
    writer: CacheWriter,
    recipe: Recipe,
    folder: VideoFolder,
    names: list[str],
    sentences: list[str],
    result: Extraction,
    *,
    tiles: bool,
    precision: str,
    replace: bool,
) -> Work:
    """What is already cached, or cannot be read, is entered in `result`."""
    cache = writer.existing
    if recipe.video_obstacle:
        if tiles:
            raise InputError(f"{cache.path} holds another tool's features, to which no tiles can be added")
        to_embed = set[str]()
        _count_imported(names, cache, recipe, result)
    else:
        to_embed = _plan_videos(writer, folder, names, precision, replace, result)
    if tiles:
        to_tile = to_embed | _videos_to_tile(folder, names, cache, precision, result)
    else:
        to_tile = to_embed & cache.latest_tiles.keys()
    to_read = [text for text in sentences if not _suffices(cache.sentences.get(text), precision)]
    result.cached_sentences = len(sentences) - len(to_read)
    return Work({name: folder.file_of(name) for name in to_embed | to_tile}, to_embed, to_tile, to_read)


def plan_shortening(
    cache: FeatureCache, questions: Sequence[Question], sentences: list[str], precision: str, result: Extraction
) -> Work:
    """Only once the sentences are embedded is it known which are too long for the text tower."""
    cut = cache.cut_sentences.intersection(sentences)
    too_long = {question.cut_key: question for question in questions if question.is_too_long(cut)}
    result.cut_sentences = len(cut)
    result.shortened_questions = len(too_long)
    result.cut_options = len(cut.intersection(option for question in questions for option in question.options))
    return Work(
        to_shorten=[question for question in too_long.values() if not _is_shortened(question, cache, precision)]
    )


def _suffices(record: VideoRecord | TextRecord | TileRecord | None, precision: str) -> bool:
    return record is not None and (precision != "fp32" or record.precision == "float32")


def _is_shortened(question: Question, cache: FeatureCache, precision: str) -> bool:
    if question.cut_key not in cache.cuts:
        return False
    sentences = dataclasses.replace(question, shortened=cache.cuts[question.cut_key].question).joined
    return all(_suffices(cache.sentences.get(text), precision) for text in sentences if text)


def _count_imported(names: list[str], cache: FeatureCache, recipe: Recipe, result: Extraction) -> None:
    """For a cache that only an import can add videos to."""
    lacking = [name for name in names if name not in cache.videos]
    result.cached_videos = len(names) - len(lacking)
    for name in lacking:
        result.failures[name] = cache.failures[name].cause if name in cache.failures else "it has not been imported"
    if lacking:
        say(f"{cache.path} lacks {len(lacking):,} of the videos, but {recipe.video_obstacle}.")


def _plan_videos(
    writer: CacheWriter, folder: VideoFolder, names: list[str], precision: str, replace: bool, result: Extraction
) -> set[str]:
    """The videos to embed. Refuses another folder's names, and retires the features that are known to be wrong."""
    cache = writer.existing
    unchanged, others = _compare_with_files(folder, names, cache, precision, result)
    replaced = {name for name in others if name in cache.videos and not cache.videos[name].is_imported}
    if not replace:
        require_own_names(folder, replaced | (others & {*cache.failures, *cache.sources}), cache)
    outdated = outdated_videos(folder, unchanged, cache)
    imprecise = {name for name in unchanged if not _suffices(cache.videos[name], precision)}
    to_embed = others | outdated | imprecise
    result.cached_videos += len(unchanged - to_embed)
    result.replaced_videos = sorted(replaced)
    if replaced:
        say(f"Embedding {len(replaced):,} videos again, since their files were replaced:{listing(sorted(replaced))}")
    if outdated:
        say(f"Embedding {len(outdated):,} HDR videos again, with their colours converted:{listing(sorted(outdated))}")
    try:
        writer.check_writable()
    except CacheError:
        if to_embed:
            raise
        return to_embed  # a complete cache may be read-only
    for name in sorted(outdated):
        writer.retire_video(name, "it is HDR, and was stored without converting its colours")
    record_places(writer, folder, to_embed, unchanged)
    return to_embed


def _compare_with_files(
    folder: VideoFolder, names: list[str], cache: FeatureCache, precision: str, result: Extraction
) -> tuple[set[str], set[str]]:
    """The names whose file the cache was made from, and those with another file. The rest are entered in `result`."""
    unchanged: set[str] = set()
    others: set[str] = set()
    unchecked = []
    for name in names:
        record = cache.videos.get(name)
        is_cached = _suffices(record, precision)
        try:
            if record and is_cached and record.is_imported:
                result.cached_videos += 1
                continue
            path = folder.file_of(name)
            if record and not record.is_imported and is_made_from(record, path):
                unchanged.add(name)
            elif path.exists():
                others.add(name)
            elif is_cached:
                result.cached_videos += 1
                unchecked.append(name)
            else:
                cause = f" ({cache.failures[name].cause})" if name in cache.failures else ""
                raise VideoError(f"no such file{cause}")
        except (OSError, VideoError) as error:
            result.failures[name] = str(error.strerror if isinstance(error, OSError) else error)
    lacking = result.failures.keys() - cache.failures.keys()
    if lacking and not folder.path.is_dir():
        raise InputError(f"{folder.path}: no such folder, and the cache lacks {len(lacking):,} of the videos")
    point_out_absent(folder, unchecked, cache)
    return unchanged, others


def _videos_to_tile(
    folder: VideoFolder, names: list[str], cache: FeatureCache, precision: str, result: Extraction
) -> set[str]:
    """Enters the cached videos that lack both tiles and a file in `result`."""
    lacking = {name for name in names if not _suffices(cache.tiles.get(name), precision)} - result.failures.keys()
    for name in lacking:
        try:
            if not folder.file_of(name).exists():
                raise VideoError("no such file, which its tiles need")
        except VideoError as error:
            result.failures[name] = str(error)
    return lacking - result.failures.keys()
