"""Writes a page that shows each test question with its clips, so that mistakes can be understood."""

from dataclasses import dataclass
from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import explaining_lack_of_memory
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.exam import Exam, open_run, read_test_rows
from qtgvqa.pipeline.extraction.thumbnails import write_thumbnails
from qtgvqa.pipeline.reports.review import is_review, render_review
from qtgvqa.pipeline.scoring.calibration import probabilities

_PAGE = "review.html"


@dataclass(frozen=True)
class Review:
    page: Path
    failures: dict[str, str]  # a video that is shown without pictures, and the cause


@explaining_lack_of_memory("Review the file in parts")
def review(
    annotations: Path,
    cache: Path,
    videos: Path,
    run: Path | None,
    out: Path | None = None,
    *,
    columns: NamedColumns | None = None,
    device: str = "auto",
    model: str | None = None,
    weights: Path | None = None,
    skip_missing: bool = False,
) -> Review:
    """By default it goes beside the run and not into it, so that sharing a run never shares footage."""
    if not videos.is_dir():
        raise InputError(f"{videos}: no such folder. The page needs the videos; name their folder with --videos.")
    if out is None:
        beside = run.absolute() if run else Path("runs", "untrained")
        out = beside.with_name(f"{beside.name.removesuffix('.safetensors')}-review")
    path = out / _PAGE
    if path.exists() and not is_review(path.read_bytes()):
        raise InputError(f"{path} exists, and is not from `qtgvqa review`. Name another folder with --out.")
    features = FeatureCache(cache)
    finished = open_run(run, features, model)
    exam = Exam(finished, read_test_rows(finished, annotations, columns, features), features, skip_missing)
    caveats = exam.caveats
    say(exam.file.column_summary, *caveats)

    strips, failures = write_thumbnails({question.video for question in exam.file.questions}, features, videos, out)
    sitting = exam.sit(device, None, weights, repeatedly=True)
    effects = sitting.clip_effects(finished.clips_to_weigh) if finished.clips_to_weigh else None
    chances = probabilities(sitting.scores, finished.temperature)
    page = render_review(exam.file, finished, sitting.predictions, chances, effects, strips, failures, caveats)
    write_atomically(path, page.encode(errors="replace"))
    return Review(path, failures)
