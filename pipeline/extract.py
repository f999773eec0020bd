"""Stage one: works out what the cache lacks, and has it embedded."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtgvqa.cache import CacheError, CacheWriter, FeatureCache
from qtgvqa.cache.records import TextRecord, TileRecord, VideoRecord, is_made_from
from qtgvqa.cache.shard import lost_retirements
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import DEFAULT_SAMPLING
from qtgvqa.features.statements import RULES_VERSION, falls_back
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, needed_sentences, read_all_annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.videos import VideoFolder, find_videos
from qtgvqa.pipeline.errors import InputError, listing
from qtgvqa.pipeline.progress import say
from qtgvqa.pipeline.recipe import make_recipe
from qtgvqa.pipeline.sources import outdated_videos, point_out_absent, record_places, require_own_names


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


def extract(
    videos: Path,
    cache: Path,
    annotations: Sequence[Path] = (),
    *,
    backbone: str | None = None,
    clips: int = DEFAULT_SAMPLING.clips,
    frames: int = DEFAULT_SAMPLING.frames_per_clip,
    resize: str = DEFAULT_SAMPLING.resize,
    format: str | None = None,
    tiles: bool = False,
    rules: int = RULES_VERSION,
    part: tuple[int, int] = (0, 1),
    device: str = "auto",
    precision: str = "auto",
    weights: Path | None = None,
    workers: int | None = None,
    replace: bool = False,
) -> Extraction:
    """Embed the annotations' videos and sentences; without annotations, every video under the folder."""
    files = read_all_annotations(dict.fromkeys(annotations))
    for file in files:
        say(file.column_summary)
    questions = [question for file in files for question in file.under_rules(rules).questions]
    index, count = part
    names = (sorted({question.video for question in questions}) or _all_videos(videos))[index::count]
    sentences = needed_sentences(questions, OPTION_WORDINGS)
    sentences = sentences[len(sentences) * index // count : len(sentences) * (index + 1) // count]
    recipe = make_recipe(backbone, weights, clips, frames, resize)
    if recipe.backbone.name == ARCHITECTURE and not recipe.backbone.is_openai_default:
        say(f"{weights} is not the published file of OpenAI's weights. It will be run with QuickGELU, as theirs is.")

    folder, result = VideoFolder(videos), Extraction(fallback_share=_fallback_share(questions))
    if cache.is_dir() and lost_retirements(cache):
        _retire_replaced_videos(CacheWriter(cache, recipe.fingerprint, format), folder)

    def embed(writer: CacheWriter, **work: Any) -> None:
        writer.check_writable()
        # Imported late: with nothing to do, a rerun never loads torch.
        from qtgvqa.pipeline.embedding import Work, embed_into

        result.failures |= embed_into(writer, Work(**work), recipe, device, precision, workers)

    writer = CacheWriter(cache, recipe.fingerprint, format)
    with writer:
        to_embed = _plan_videos(writer, folder, names, precision, replace, result)
        to_tile = _videos_to_tile(folder, names, writer.existing, precision, result) if tiles else set()
        to_tile |= to_embed if tiles else to_embed & writer.existing.latest_tiles.keys()
        to_read = [text for text in sentences if not _suffices(writer.existing.sentences.get(text), precision)]
        if to_embed or to_tile or to_read:
            paths = {name: folder.file_of(name) for name in to_embed | to_tile}
            embed(writer, files=paths, to_embed=to_embed, to_tile=to_tile, sentences=to_read)
    result.new_videos = len(to_embed - result.failures.keys())
    result.new_tiles = len(to_tile - result.failures.keys())
    result.new_sentences = len(to_read)
    result.cached_sentences = len(sentences) - len(to_read)

    # Only now is it known which sentences are too long for the text tower.
    with CacheWriter(cache, recipe.fingerprint, format) if to_read else writer as writer:
        cut = writer.existing.cut_sentences.intersection(sentences)
        too_long = {question.cut_key: question for question in questions if question.is_too_long(cut)}
        if to_shorten := [q for q in too_long.values() if not _is_shortened(q, writer.existing, precision)]:
            embed(writer, to_shorten=to_shorten)
    result.cut_sentences = len(cut)
    result.shortened_questions = len(too_long)
    result.cut_options = len(cut.intersection(option for question in questions for option in question.options))
    return result


def _all_videos(folder: Path) -> list[str]:
    names, others = find_videos(folder)
    if not names:
        raise InputError(f"{folder}: holds no video files")
    if others:
        say(f"Passing over {len(others):,} files without a video's extension:{listing(others)}")
    return names


def _fallback_share(questions: Sequence[Question]) -> float:
    pairs = [
        falls_back(q.text, option, text)
        for q in questions
        for option, text in zip(q.options, q.statements, strict=True)
        if option
    ]
    return 100 * sum(pairs) / max(len(pairs), 1)


def _retire_replaced_videos(writer: CacheWriter, folder: VideoFolder) -> None:
    """Makes up for a dropped shard of failures, which may have named any video of the cache."""
    if not folder.path.is_dir():
        raise InputError(f"{folder.path}: no such folder, and the cache's videos must be checked against their files")
    with writer:
        for name, record in writer.existing.videos.items():
            with suppress(VideoError):
                if (
                    not record.is_imported
                    and (path := folder.file_of(name)).exists()
                    and not is_made_from(record, path)
                ):
                    writer.retire_video(name, "its file was replaced")
    for marker in lost_retirements(writer.existing.path):
        with suppress(FileNotFoundError):  # another part got there first
            marker.rename(marker.with_suffix(".damaged"))


def _suffices(record: VideoRecord | TextRecord | TileRecord | None, precision: str) -> bool:
    return record is not None and (precision != "fp32" or record.precision == "float32")


def _is_shortened(question: Question, cache: FeatureCache, precision: str) -> bool:
    if question.cut_key not in cache.cuts:
        return False
    sentences = dataclasses.replace(question, shortened=cache.cuts[question.cut_key].question).joined
    return all(_suffices(cache.sentences.get(text), precision) for text in sentences if text)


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
            elif (path := folder.file_of(name)).exists():
                is_unchanged = record and not record.is_imported and is_made_from(record, path)
                (unchanged if is_unchanged else others).add(name)
            elif is_cached:
                result.cached_videos += 1
                unchecked.append(name)
            else:
                cause = f" ({cache.failures[name].cause})" if name in cache.failures else ""
                raise VideoError(f"no such file{cause}")
        except (OSError, VideoError) as error:
            result.failures[name] = str(error.strerror if isinstance(error, OSError) else error)
    if (lacking := result.failures.keys() - cache.failures.keys()) and not folder.path.is_dir():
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
