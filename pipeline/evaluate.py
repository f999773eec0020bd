"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory, mixed_precision_name
from qtgvqa.pipeline.datasets.annotations import Annotations, read_annotations
from qtgvqa.pipeline.datasets.predictions import KEYS_FILE, PREDICTIONS_FILE, format_probabilities, prediction_files
from qtgvqa.pipeline.datasets.submissions import submission_files, submission_names
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.runs.caveats import evaluation_caveats
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.folder import CALIBRATION, METRICS, PROBABILITIES, REPORT, RunFolder
from qtgvqa.pipeline.runs.manifest import describe_file
from qtgvqa.pipeline.runs.results import json_bytes
from qtgvqa.pipeline.scoring.calibration import describe_calibration, probabilities
from qtgvqa.pipeline.scoring.metrics import Metrics, file_metrics
from qtgvqa.pipeline.scoring.scores import score_questions, untrained_scores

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
    run: Path,
    out: Path | None = None,
    *,
    device: str = "auto",
    precision: str | None = None,
    model: str | None = None,
    weights: Path | None = None,
    skip_missing: bool = False,
    as_trained_type: bool = False,
) -> Evaluation:
    """Uses the checkpoint that validation chose and, by default, the run's own precision setting."""
    finished = FinishedRun(run, model)
    out = out or run
    precision = precision or finished.config.training.precision
    file = read_test_file(annotations, run, out)
    say(file.column_summary)
    feature_cache = FeatureCache(cache)
    file = finished.served(file, feature_cache, skip_missing)
    out.mkdir(parents=True, exist_ok=True)

    asked = file.questions
    if only_type := finished.type_of_every_question(file, as_trained_type):
        asked = [replace(question, type=only_type) for question in asked]
    caveats = file.caveats + finished.caveats
    caveats += evaluation_caveats(asked, feature_cache, finished.manifest, finished.folder.read_inputs())
    say(*caveats)

    network, epoch = finished.load_model(weights)
    features = Features(asked, feature_cache, choose_device(device), finished.config.reads, reuses_frames=False)
    questions = QuestionSet(asked, features, finished.manifest.types)
    with progress_bar("answering", len(questions), "question") as bar:
        scores = score_questions(network.to(features.device), questions, precision, bar.update).cpu().numpy()
    predictions = scores.argmax(1).tolist()
    chances = probabilities(scores, finished.temperature or 1)

    contents = prediction_files(file, predictions)
    contents[PROBABILITIES] = format_probabilities(file.questions, chances.tolist())
    contents |= submission_files(file, predictions)
    origin = {"run": finished.describe(), "annotations": describe_file(file).model_dump()}
    metrics = calibration = untrained = None
    if file.has_answers:
        metrics = file_metrics(file, predictions)
        if finished.manifest.skipped:
            metrics["skipped_in_training"] = finished.manifest.skipped
        calibration = describe_calibration(scores, questions.answers().cpu().numpy(), finished.temperature)
        untrained_predictions = untrained_scores(file.questions, feature_cache, features.device).argmax(1).tolist()
        untrained = file_metrics(file, untrained_predictions)
        hardware = f"{features.device}, {mixed_precision_name(features.device, precision)}"
        page = render_report(file, scores, metrics, untrained, calibration, finished, epoch, caveats, hardware)
        contents[METRICS] = json_bytes(metrics | {"untrained_clip": untrained} | origin)
        contents[CALIBRATION] = json_bytes(calibration)
        contents[REPORT] = page.encode(errors="replace")

    with RunFolder(out).locked(_LOCK_WAIT_SECONDS):
        if finished.folder.read_history() != finished.history:
            raise WorkFailedError(f"{run}: another job replaced this run during the evaluation")
        RunFolder(out).results.write(contents, origin, label=annotations.stem)
    files = {Path(name).stem.partition("-")[0].title(): out / name for name in contents if name != KEYS_FILE}
    return Evaluation(predictions, chances, metrics, calibration, files, caveats, untrained)


def read_test_file(annotations: Path, run: Path, out: Path) -> Annotations:
    """Refuses all that can be refused without a cache or a finished run."""
    file = read_annotations(annotations, "test")
    if RunFolder(out).manifest_path.exists() and out.resolve() != run.resolve():
        raise InputError(f"{out} holds another run than {run}, and these results would be taken for its own.")
    names = [PREDICTIONS_FILE, PROBABILITIES, *submission_names(file)]
    if file.has_ids:
        names.append(KEYS_FILE)
    if file.has_answers:
        names += [METRICS, CALIBRATION, REPORT]
    RunFolder(out).results.require_room(names)
    return file
