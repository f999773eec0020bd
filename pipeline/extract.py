"""Stage one: works out what the cache lacks, and has it embedded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.cache.records import TextRecord, TileRecord, VideoRecord, is_made_from
from qtgvqa.features.clip.weights import ARCHITECTURE, OPENAI_SHA256, weights_sha256
from qtgvqa.features.sampling import CLIPS, FRAMES_PER_CLIP, IMAGE_SIZE
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, needed_sentences, read_all_annotations
from qtgvqa.pipeline.datasets.folder import find_videos
from qtgvqa.pipeline.errors import InputError, listing
from qtgvqa.pipeline.progress import say


@dataclass
class Extraction:
    new_videos: int = 0
    cached_videos: int = 0
    new_tiles: int = 0
    new_sentences: int = 0
    cached_sentences: int = 0
    cut_sentences: int = 0  # of new and cached alike
    failures: dict[str, str] = field(default_factory=dict)  # a video's name, and the cause


def feature_fingerprint(weights_digest: str = OPENAI_SHA256) -> Fingerprint:
    return {
        "model": ARCHITECTURE,
        "weights_sha256": weights_digest,
        "sampling": "centred-clips",
        "clips": CLIPS,
        "frames_per_clip": FRAMES_PER_CLIP,
        "resize": "squash-bicubic",
        "image_size": IMAGE_SIZE,
    }


def extract(
    videos: Path,
    cache: Path,
    annotations: Sequence[Path] = (),
    *,
    format: str | None = None,
    tiles: bool = False,
    part: tuple[int, int] = (0, 1),
    device: str = "auto",
    precision: str = "auto",
    weights: Path | None = None,
    workers: int | None = None,
) -> Extraction:
    """Embed the annotations' videos and sentences; without annotations, every video under the folder."""
    names, sentences = _wanted(videos, annotations)
    index, count = part
    names = names[index::count]
    sentences = sentences[len(sentences) * index // count : len(sentences) * (index + 1) // count]
    digest = weights_sha256(weights) if weights else OPENAI_SHA256
    if digest != OPENAI_SHA256:
        say(f"{weights} is not the published file of OpenAI's weights. It will be run with QuickGELU, as theirs is.")

    with CacheWriter(cache, feature_fingerprint(digest), format) as writer:
        existing = writer.existing
        result = Extraction()
        names_to_do = _videos_to_embed(videos, names, existing, precision, result)
        tiles_to_do = _videos_to_tile(videos, names, names_to_do, existing, precision, result) if tiles else []
        sentences_to_do = [text for text in sentences if not _suffices(existing.sentences.get(text), precision)]
        result.cached_sentences = len(sentences) - len(sentences_to_do)
        if names_to_do or tiles_to_do or sentences_to_do:
            writer.check_writable()
            # Imported late: with nothing to do, a rerun never loads torch.
            from qtgvqa.pipeline.embedding import embed_into

            result.failures |= embed_into(
                writer, videos, names_to_do, tiles_to_do, sentences_to_do, device, precision, weights, workers
            )
            result.new_videos = len(set(names_to_do) - result.failures.keys())
            result.new_tiles = len(set(tiles_to_do) - result.failures.keys())
            result.new_sentences = len(sentences_to_do)
    stored = (FeatureCache(cache) if sentences_to_do else existing).sentences
    result.cut_sentences = sum(stored[text].was_cut for text in sentences)
    return result


def _wanted(videos: Path, annotations: Sequence[Path]) -> tuple[list[str], list[str]]:
    if not annotations:
        names, others = find_videos(videos)
        if not names:
            raise InputError(f"{videos}: holds no video files")
        if others:
            say(f"Passing over {len(others):,} files without a video's extension:{listing(others)}")
        return names, []
    questions = [question for file in read_all_annotations(annotations) for question in file.questions]
    sentences = needed_sentences(questions, OPTION_WORDINGS)
    return sorted({question.video for question in questions}), sentences


def _suffices(record: VideoRecord | TextRecord | TileRecord | None, precision: str) -> bool:
    return record is not None and (precision != "fp32" or record.precision == "float32")


def _videos_to_embed(
    folder: Path, names: list[str], cache: FeatureCache, precision: str, result: Extraction
) -> list[str]:
    """Counts the cached videos, and enters those without a file, in `result`."""
    to_do, unchecked = [], 0
    for name in names:
        path, record = folder / name, cache.videos.get(name)
        is_cached = _suffices(record, precision)
        try:
            if not path.exists():
                if not is_cached:
                    raise FileNotFoundError(0, "no such file")
                unchecked += 1
            elif not (record and is_cached and is_made_from(record, path)):
                to_do.append(name)
                continue
            result.cached_videos += 1
        except OSError as error:
            result.failures[name] = str(error.strerror)
    if result.failures and not folder.is_dir():
        raise InputError(f"{folder}: no such folder, and the cache lacks {len(result.failures):,} of the videos")
    if unchecked:
        say(f"{unchecked:,} cached videos are no longer in {folder}; their features stay as they are.")
    return to_do


def _videos_to_tile(
    folder: Path, names: list[str], changed: list[str], cache: FeatureCache, precision: str, result: Extraction
) -> list[str]:
    """Enters the cached videos that lack both tiles and a file in `result`."""
    lacking = {name for name in names if not _suffices(cache.tiles.get(name), precision)} - result.failures.keys()
    gone = {name for name in lacking if not (folder / name).exists()}
    result.failures |= dict.fromkeys(gone, "no such file, which its tiles need")
    return sorted((lacking - gone).union(changed))
