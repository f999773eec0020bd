"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.common.hardware import explaining_lack_of_memory
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.predictions import KEYS_FILE, format_probabilities, prediction_files, prediction_names
from qtgvqa.pipeline.datasets.submissions import submission_files, submission_names
from qtgvqa.pipeline.exam import Exam, footage_digest, open_run, read_test_rows
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.runs.folder import CALIBRATION, METRICS, PROBABILITIES, REPORT, RunFolder
from qtgvqa.pipeline.runs.manifest import describe_file
from qtgvqa.pipeline.runs.results import json_bytes
from qtgvqa.pipeline.scoring.calibration import describe_calibration, probabilities
from qtgvqa.pipeline.scoring.metrics import Metrics, file_metrics

_LOCK_WAIT_SECONDS = 20  # another evaluation holds it only while it writes


@dataclass(frozen=True)
class Evaluation:
    predictions: list[int]  # of the questions that were not skipped
    probabilities: NDArray[np.float64]  # [questions, options]
    metrics: Metrics | None  # None for a file without answers
    calibration: Metrics | None  # likewise
    files: dict[str, Path]  # what was written
    caveats: list[str]
    untrained: Metrics | None = None  # the metrics of clip-template on the same questions


@explaining_lack_of_memory("Evaluate the file in parts")
def evaluate(
    annotations: Path,
    cache: Path,
    run: Path | None,
    out: Path | None = None,
    *,
    columns: NamedColumns | None = None,
    device: str = "auto",
    precision: str | None = None,
    model: str | None = None,
    weights: Path | None = None,
    skip_missing: bool = False,
    as_trained_type: bool = False,
) -> Evaluation:
    """Uses the checkpoint that validation chose and, by default, the run's own precision setting.

    `run` may be an exported file. Without one, CLIP answers untrained.
    """
    features = FeatureCache(cache)
    finished = open_run(run, features, model)
    file = read_test_rows(finished, annotations, columns, features)
    out = results_folder(file, run, out)
    exam = Exam(finished, file, features, skip_missing, as_trained_type)
    file, caveats = exam.file, exam.caveats
    say(file.column_summary, *caveats)
    out.mkdir(parents=True, exist_ok=True)

    sitting = exam.sit(device, precision, weights)
    predictions = sitting.predictions
    chances = probabilities(sitting.scores, finished.temperature)
    contents = prediction_files(file, predictions)
    contents[PROBABILITIES] = format_probabilities(file.questions, chances.tolist())
    contents |= submission_files(file, predictions)
    origin = {"run": finished.describe(), "annotations": describe_file(file).model_dump(exclude_defaults=True)}
    metrics = calibration = untrained = None
    if file.has_answers:
        metrics = file_metrics(file, predictions)
        if finished.manifest.skipped:
            metrics["skipped_in_training"] = finished.manifest.skipped
        answers = sitting.questions.answers().cpu().numpy()
        calibration = describe_calibration(sitting.scores, answers, finished.inference.get("temperature"))
        untrained = exam.untrained_metrics(sitting.questions.device)
        page = render_report(file, finished, sitting, metrics, untrained, calibration, caveats)
        contents[METRICS] = json_bytes(metrics | {"untrained_clip": untrained} | origin)
        contents[CALIBRATION] = json_bytes(calibration)
        contents[REPORT] = page.encode(errors="replace")

    conditions: dict[str, object] = {"cache": str(cache), "footage": footage_digest(file), "caveats": caveats}
    conditions["scores_blanks"] = finished.manifest.manner.scores_blanks
    if file.has_made_split:
        conditions["test_videos"] = sorted({question.source for question in file.questions + file.skipped})
    with RunFolder(out).locked(_LOCK_WAIT_SECONDS):
        if finished.folder and finished.folder.read_history() != finished.history:
            raise WorkFailedError(f"{run}: another job replaced this run during the evaluation")
        RunFolder(out).results.write(contents, origin | conditions, label=annotations.stem)
    files = {_label(name): out / name for name in contents if name != KEYS_FILE}
    return Evaluation(predictions, chances, metrics, calibration, files, caveats, untrained)


def results_folder(file: Annotations, run: Path | None, out: Path | None) -> Path:
    """Where the results go. It is refused now, not after the work, if they could not be written there."""
    if not out and run:
        out = run.with_name(f"{run.stem}-results") if run.is_file() else run
    out = out or Path("runs", "untrained")
    if RunFolder(out).manifest_path.exists() and not (run and out.resolve() == run.resolve()):
        raise InputError(f"{out} holds another run, and these results would be taken for its own.")
    names = [*prediction_names(file), PROBABILITIES, *submission_names(file)]
    if file.has_answers:
        names += [METRICS, CALIBRATION, REPORT]
    RunFolder(out).results.require_room(names)
    return out


def _label(file_name: str) -> str:
    """Such as Submission, for submission-star.json."""
    return Path(file_name).stem.partition("-")[0].title()
