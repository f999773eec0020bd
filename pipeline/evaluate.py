"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.models.base import NoSettings, Setup
from qtgvqa.models.baselines.zero_shot import ClipTemplate
from qtgvqa.pipeline.datasets.annotations import Annotations, read_annotations
from qtgvqa.pipeline.datasets.submissions import submission_files
from qtgvqa.pipeline.datasets.types import UNTYPED
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import choose_device, explaining_lack_of_memory, mixed_precision_name
from qtgvqa.pipeline.metrics import Metrics, file_metrics
from qtgvqa.pipeline.predictions import KEYS_FILE, format_probabilities, prediction_files
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.training.calibration import describe_calibration, probabilities
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.finished_run import FinishedRun
from qtgvqa.pipeline.training.loop import score_questions
from qtgvqa.pipeline.training.provenance import describe_file, evaluation_caveats
from qtgvqa.pipeline.training.run_folder import (
    CALIBRATION,
    METRICS,
    PROBABILITIES,
    REPORT,
    RunFolder,
    json_bytes,
)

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
    finished, out = FinishedRun(run, model), out or run
    manifest, precision = finished.manifest, precision or finished.config.training.precision
    file, feature_cache = finished.asking(read_annotations(annotations, "test")), FeatureCache(cache)
    say(file.column_summary)
    require_room_for_results(run, out, file)
    difference = describe_difference(feature_cache.fingerprint, manifest["cache"]["fingerprint"])
    if difference and feature_cache.shards:
        raise InputError(f"{cache} holds other features than {run} was trained on: {difference}")
    file = covered(file, feature_cache, finished.config.reads, skip_missing)
    out.mkdir(parents=True, exist_ok=True)
    caveats = file.caveats + finished.caveats
    asked = file.questions
    if only_type := _type_of_every_question(finished, file, as_trained_type):
        asked = [replace(question, type=only_type) for question in asked]
    caveats += evaluation_caveats(asked, feature_cache, manifest, finished.folder.read_inputs())
    for caveat in caveats:
        say(caveat)

    network = finished.load_model(weights)
    features = Features(
        file.questions, feature_cache, choose_device(device), finished.config.reads, reuses_frames=False
    )
    questions = QuestionSet(asked, features, manifest["types"])
    with progress_bar("answering", len(questions), "question") as bar:
        scores = score_questions(network.to(questions.device), questions, precision, bar.update).cpu().numpy()
    predictions, chances = scores.argmax(1).tolist(), probabilities(scores, finished.temperature or 1)

    metrics = calibration = untrained = None
    origin = {"run": finished.describe(), "annotations": describe_file(file)}
    contents = {
        **prediction_files(file, predictions),
        PROBABILITIES: format_probabilities(file.questions, chances.tolist()),
        **submission_files(file, predictions),
    }
    if file.has_answers:
        metrics = file_metrics(file, predictions)
        if manifest.get("skipped"):
            metrics["skipped_in_training"] = manifest["skipped"]
        calibration = describe_calibration(scores, questions.answers().cpu().numpy(), finished.temperature)
        untrained = _untrained_metrics(file, feature_cache, features.device)
        hardware = f"{features.device}, {mixed_precision_name(features.device, precision)}"
        page = render_report(
            file, scores, metrics, untrained, calibration, manifest, finished.history, caveats, hardware, origin["run"]
        )
        contents |= {
            METRICS: json_bytes(metrics | {"untrained_clip": untrained} | origin),
            CALIBRATION: json_bytes(calibration),
            REPORT: page.encode(errors="replace"),
        }
    with RunFolder(out).locked(_LOCK_WAIT_SECONDS):
        if finished.folder.read_history() != finished.history:
            raise WorkFailedError(f"{run}: another job replaced this run during the evaluation")
        RunFolder(out).results.write(contents, origin, label=annotations.stem)
    files = {Path(name).stem.partition("-")[0].title(): out / name for name in contents if name != KEYS_FILE}
    return Evaluation(predictions, chances, metrics, calibration, files, caveats, untrained)


def _untrained_metrics(file: Annotations, cache: FeatureCache, device: torch.device) -> Metrics:
    """What the model clip-template scores, so that a run shows at once whether training has helped."""
    questions = QuestionSet(file.questions, Features(file.questions, cache, device, reuses_frames=False), [])
    model = ClipTemplate(NoSettings(), Setup(questions.width, []))
    return file_metrics(file, score_questions(model, questions, "fp32").argmax(1).tolist())


def _type_of_every_question(run: FinishedRun, file: Annotations, as_trained_type: bool) -> str:
    """A run on one type has learnt that type's embedding as a constant, which every question then needs.

    Runs of formats 1 and 2 go on as they did, unless `as_trained_type` is given.
    """
    is_current = run.manifest["format_version"] >= 3
    if run.manifest["types"] == [UNTYPED] and (is_current or file.was_untyped):
        return UNTYPED
    return run.config.training.only_type if is_current or as_trained_type else ""


def require_room_for_results(run: Path, out: Path, file: Annotations) -> None:
    if RunFolder(out).manifest_path.exists() and out.resolve() != run.resolve():
        raise InputError(f"{out} holds another run than {run}, and these results would be taken for its own.")
    any_answers = [0] * len(file.questions)
    names = [*prediction_files(file, any_answers), PROBABILITIES, *submission_files(file, any_answers)]
    if file.has_answers:
        names += [METRICS, CALIBRATION, REPORT]
    RunFolder(out).results.require_room(names)
