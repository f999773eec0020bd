"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import replace_together
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.models.qtg import QTG
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import choose_devices, mixed_precision_name
from qtgvqa.pipeline.metrics import Metrics, compute_metrics
from qtgvqa.pipeline.predictions import format_predictions
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.loop import build_model, score_questions
from qtgvqa.pipeline.training.provenance import evaluation_caveats
from qtgvqa.pipeline.training.run_folder import (
    METRICS,
    PREDICTIONS,
    REPORT,
    RunFolder,
    json_bytes,
    load_checkpoint,
)

_LOCK_WAIT_SECONDS = 20  # another evaluation holds it only while it writes


@dataclass(frozen=True)
class Evaluation:
    predictions: list[int]  # of the questions that were not skipped
    metrics: Metrics | None  # None for a file without answers
    files: dict[str, Path]  # what was written


def evaluate(
    annotations: Path,
    cache: Path,
    run: Path,
    out: Path | None = None,
    *,
    device: str = "auto",
    precision: str | None = None,
    skip_missing: bool = False,
) -> Evaluation:
    """Uses the checkpoint that validation chose and, by default, the run's own precision setting."""
    folder, out = RunFolder(run), out or run
    history, manifest = folder.read_history(), folder.read_manifest()
    if len(history) < manifest["config"]["epochs"]:
        raise InputError(
            f"{run}: training has done {len(history)} of {manifest['config']['epochs']} epochs. "
            "The same train command finishes it."
        )
    file, feature_cache = read_annotations(annotations), FeatureCache(cache)
    difference = describe_difference(feature_cache.fingerprint, manifest["cache"]["fingerprint"])
    if difference and feature_cache.shards:
        raise InputError(f"{cache} holds other features than {run} was trained on: {difference}")
    file = covered(file, feature_cache, skip_missing)
    out.mkdir(parents=True, exist_ok=True)
    caveats = file.caveats + evaluation_caveats(file.questions, feature_cache, manifest, folder.read_inputs())
    for caveat in caveats:
        say(caveat)

    precision = precision or manifest["config"]["precision"]
    model, epoch = _load_best(folder, manifest)
    features = Features(file.questions, feature_cache, choose_devices(device)[0], reuses_frames=False)
    questions = QuestionSet(file.questions, features, manifest["types"])
    with progress_bar("answering", len(questions), "question") as bar:
        scores = score_questions(model.to(questions.device), questions, precision, bar.update).cpu().numpy()
    predictions = scores.argmax(1).tolist()

    metrics, contents = None, {PREDICTIONS: format_predictions(file.questions, predictions)}
    if file.has_answers:
        metrics = compute_metrics(file.questions, predictions, file.skipped)
        if manifest.get("skipped"):
            metrics["skipped_in_training"] = manifest["skipped"]
        hardware = f"{features.device}, {mixed_precision_name(features.device, precision)}"
        page = render_report(file, scores, metrics, manifest, history, epoch, caveats, hardware)
        contents |= {METRICS: json_bytes(metrics), REPORT: page.encode(errors="replace")}
    with RunFolder(out).locked(_LOCK_WAIT_SECONDS):
        if folder.read_history() != history:
            raise WorkFailedError(f"{run}: another job replaced this run during the evaluation")
        # Figures from an earlier evaluation must never stand beside these predictions.
        replace_together({out / name: contents.get(name) for name in (PREDICTIONS, METRICS, REPORT)})
    return Evaluation(predictions, metrics, {Path(name).stem.title(): out / name for name in contents})


def _load_best(folder: RunFolder, manifest: dict[str, Any]) -> tuple[QTG, int]:
    checkpoint = load_checkpoint(folder.best)
    model = build_model(make_config(manifest["config"]), manifest["width"], len(manifest["types"]))
    try:
        model.load_state_dict(checkpoint["model"])
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{folder.best}: not a checkpoint of the model in {folder.manifest_path}") from error
    return model, checkpoint["epoch"]
