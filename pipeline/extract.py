"""Stage one: works out what the cache lacks, and has it embedded."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qtgvqa.cache import CacheWriter, FeatureCache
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


@dataclass
class Extraction:
    new_videos: int = 0
    cached_videos: int = 0
    new_tiles: int = 0
    new_sentences: int = 0
    cached_sentences: int = 0
    cut_sentences: int = 0  # of new and cached alike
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
) -> Extraction:
    """Embed the annotations' videos and sentences; without annotations, every video under the folder."""
    questions = [q for file in read_all_annotations(annotations) for q in file.under_rules(rules).questions]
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
    with CacheWriter(cache, recipe.fingerprint, format) as writer:
        existing = writer.existing
        to_embed = _videos_to_embed(folder, names, existing, precision, result)
        to_tile = _videos_to_tile(folder, names, to_embed, existing, precision, result) if tiles else set()
        to_read = [text for text in sentences if not _suffices(existing.sentences.get(text), precision)]
        result.cached_sentences = len(sentences) - len(to_read)
        if to_embed or to_tile or to_read:
            writer.check_writable()
            # Imported late: with nothing to do, a rerun never loads torch.
            from qtgvqa.pipeline.embedding import Work, embed_into

            work = Work({name: folder.file_of(name) for name in to_embed | to_tile}, to_embed, to_tile, to_read)
            result.failures |= embed_into(writer, work, recipe, device, precision, workers)
            result.new_videos = len(to_embed - result.failures.keys())
            result.new_tiles = len(to_tile - result.failures.keys())
            result.new_sentences = len(to_read)
    stored = (FeatureCache(cache) if to_read else existing).sentences
    result.cut_sentences = sum(stored[text].was_cut for text in sentences)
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


def _videos_to_embed(
    folder: VideoFolder, names: list[str], cache: FeatureCache, precision: str, result: Extraction
) -> set[str]:
    """Counts the cached videos, and enters those without a file, in `result`."""
    to_do, unchecked = set(), 0
    for name in names:
        record = cache.videos.get(name)
        is_cached = _suffices(record, precision)
        try:
            if record and is_cached and record.is_imported:
                pass
            elif not (path := folder.file_of(name)).exists():
                if not is_cached:
                    raise VideoError(
                        "no such file" + (f" ({cache.failures[name].cause})" if name in cache.failures else "")
                    )
                unchecked += 1
            elif not (record and is_cached and is_made_from(record, path)):
                to_do.add(name)
                continue
            result.cached_videos += 1
        except (OSError, VideoError) as error:
            result.failures[name] = str(error.strerror if isinstance(error, OSError) else error)
    if (lacking := result.failures.keys() - cache.failures.keys()) and not folder.path.is_dir():
        raise InputError(f"{folder.path}: no such folder, and the cache lacks {len(lacking):,} of the videos")
    if unchecked:
        say(f"{unchecked:,} cached videos are no longer in {folder.path}; their features stay as they are.")
    return to_do


def _videos_to_tile(
    folder: VideoFolder, names: list[str], changed: set[str], cache: FeatureCache, precision: str, result: Extraction
) -> set[str]:
    """Enters the cached videos that lack both tiles and a file in `result`."""
    lacking = {name for name in names if not _suffices(cache.tiles.get(name), precision)} - result.failures.keys()
    for name in lacking:
        try:
            if not folder.file_of(name).exists():
                raise VideoError("no such file, which its tiles need")
        except VideoError as error:
            result.failures[name] = str(error)
    return (lacking - result.failures.keys()) | changed
