"""Stage one: works out what the cache lacks, and has it embedded."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.shard import lost_retirements
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.statements import RULES_VERSION, falls_back
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.recipe import Recipe, note_weights, recipe_for
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, NamedColumns, needed_sentences
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.reading import read_all_annotations
from qtgvqa.pipeline.datasets.videos import VideoFolder, all_videos
from qtgvqa.pipeline.extraction.plan import Extraction, Work, plan_shortening, plan_work
from qtgvqa.pipeline.extraction.sources import retire_replaced_videos


def extract(
    videos: Path,
    cache: Path,
    annotations: Sequence[Path] = (),
    *,
    columns: NamedColumns | None = None,
    backbone: str | None = None,
    clips: int | None = None,
    frames: int | None = None,
    resize: str | None = None,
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
    files = read_all_annotations(dict.fromkeys(annotations), columns)
    for file in files:
        say(file.column_summary)
    questions = [question for file in files for question in file.asked_as(Manner(rules)).questions]
    names = sorted({question.video for question in questions}) or all_videos(videos)
    names, sentences = _share_of(part, names, needed_sentences(questions, OPTION_WORDINGS))

    recipe = recipe_for(cache, backbone, weights, clips, frames, resize)
    if weights and recipe.backbone.name == ARCHITECTURE and not recipe.backbone.is_openai_default:
        say(f"{weights} is not the published file of OpenAI's weights. It will be run with QuickGELU, as theirs is.")
    open_writer = partial(CacheWriter, cache, recipe.fingerprint, format)
    embed = partial(_embed, recipe, device, precision, workers)
    folder = VideoFolder(videos)
    if cache.is_dir() and lost_retirements(cache):
        retire_replaced_videos(open_writer(), folder)

    result = Extraction(fallback_share=_fallback_share(questions))
    with open_writer() as writer:
        work = plan_work(
            writer, recipe, folder, names, sentences, result, tiles=tiles, precision=precision, replace=replace
        )
        note_weights(cache, recipe.backbone)
        result.enter(work, failures=embed(writer, work))

    # Only the embedded sentences show which are too long, and a writer knows only what was there when it opened.
    if work.sentences:
        writer = open_writer()
    with writer:
        embed(writer, plan_shortening(writer.existing, questions, sentences, precision, result))
    return result


def _share_of(part: tuple[int, int], names: list[str], sentences: list[str]) -> tuple[list[str], list[str]]:
    """Videos are dealt out in turn. Sentences stay with their neighbours, whose beginnings are embedded once."""
    index, count = part
    first = len(sentences) * index // count
    end = len(sentences) * (index + 1) // count
    return names[index::count], sentences[first:end]


def _embed(
    recipe: Recipe, device: str, precision: str, workers: int | None, writer: CacheWriter, work: Work
) -> dict[str, str]:
    """Returns the videos that failed, each with its cause."""
    if not work:
        return {}
    writer.check_writable()
    from qtgvqa.pipeline.extraction.embedding import embed_into  # late: a rerun never loads torch

    return embed_into(writer, work, recipe, device, precision, workers)


def _fallback_share(questions: Sequence[Question]) -> float:
    pairs = [
        falls_back(q.text, option, text)
        for q in questions
        for option, text in zip(q.options, q.statements, strict=True)
        if option
    ]
    return 100 * sum(pairs) / max(len(pairs), 1)
