"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import replace_together
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import choose_devices, mixed_precision_name
from qtgvqa.pipeline.metrics import Metrics, compute_metrics
from qtgvqa.pipeline.predictions import format_predictions
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.training.building import build_model
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.loop import score_questions
from qtgvqa.pipeline.training.provenance import code_caveats, code_version, evaluation_caveats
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
    caveats: list[str]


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
) -> Evaluation:
    """Uses the checkpoint that validation chose and, by default, the run's own precision setting."""
    folder, out = RunFolder(run), out or run
    history, manifest = folder.read_history(), folder.read_manifest()
    if len(history) < manifest["config"]["epochs"]:
        raise InputError(
            f"{run}: training has done {len(history)} of {manifest['config']['epochs']} epochs. "
            "The same train command finishes it."
        )
    config = _stored_config(folder, manifest, model)
    file, feature_cache = read_annotations(annotations), FeatureCache(cache)
    difference = describe_difference(feature_cache.fingerprint, manifest["cache"]["fingerprint"])
    if difference and feature_cache.shards:
        raise InputError(f"{cache} holds other features than {run} was trained on: {difference}")
    file = covered(file, feature_cache, config.model_class.reads, skip_missing)
    out.mkdir(parents=True, exist_ok=True)
    caveats = file.caveats + code_caveats(manifest, code_version(config))
    caveats += evaluation_caveats(file.questions, feature_cache, manifest, folder.read_inputs())
    for caveat in caveats:
        say(caveat)

    precision = precision or manifest["config"]["precision"]
    network, checkpoint = build_model(config, manifest, weights), load_checkpoint(folder.best)
    folder.restore(network, checkpoint, folder.best)
    features = Features(file.questions, feature_cache, choose_devices(device)[0], network.reads, reuses_frames=False)
    questions = QuestionSet(file.questions, features, manifest["types"])
    with progress_bar("answering", len(questions), "question") as bar:
        scores = score_questions(network.to(questions.device), questions, precision, bar.update).cpu().numpy()
    predictions = scores.argmax(1).tolist()

    metrics, contents = None, {PREDICTIONS: format_predictions(file.questions, predictions)}
    if file.has_answers:
        metrics = compute_metrics(file.questions, predictions, file.skipped)
        if manifest.get("skipped"):
            metrics["skipped_in_training"] = manifest["skipped"]
        hardware = f"{features.device}, {mixed_precision_name(features.device, precision)}"
        page = render_report(file, scores, metrics, manifest, history, checkpoint["epoch"], caveats, hardware)
        contents |= {METRICS: json_bytes(metrics), REPORT: page.encode(errors="replace")}
    with RunFolder(out).locked(_LOCK_WAIT_SECONDS):
        if folder.read_history() != history:
            raise WorkFailedError(f"{run}: another job replaced this run during the evaluation")
        # Figures from an earlier evaluation must never stand beside these predictions.
        replace_together({out / name: contents.get(name) for name in (PREDICTIONS, METRICS, REPORT)})
    return Evaluation(predictions, metrics, {Path(name).stem.title(): out / name for name in contents}, caveats)


def _stored_config(folder: RunFolder, manifest: dict[str, Any], named_model: str | None) -> Config:
    """Importing a model runs its code, so a run from elsewhere does not get to choose one."""
    name = manifest["config"]["model"]
    if named_model != name and (named_model or name not in MODELS):
        raise InputError(f"{folder.path} was trained with the model {name}. Confirm that with --model (make: MODEL=).")
    return make_config(manifest["config"])
