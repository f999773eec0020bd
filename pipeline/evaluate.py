"""Stage two: answers a file's questions with a finished run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import write_atomically
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.models.qtg import QTG
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.hardware import choose_devices, mixed_precision_name
from qtgvqa.pipeline.metrics import Metrics, compute_metrics
from qtgvqa.pipeline.predictions import write_predictions
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.reports.page import render_report
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features, require_cached
from qtgvqa.pipeline.training.loop import build_model, score_questions
from qtgvqa.pipeline.training.provenance import evaluation_caveats
from qtgvqa.pipeline.training.run_folder import (
    METRICS,
    PREDICTIONS,
    REPORT,
    RunFolder,
    load_checkpoint,
    write_json,
)


@dataclass(frozen=True)
class Evaluation:
    predictions: list[int]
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
) -> Evaluation:
    """Uses the checkpoint that validation chose and, by default, the run's own precision setting."""
    folder, out = RunFolder(run), out or run
    manifest, history = folder.read_manifest(), folder.read_history()
    if len(history) < manifest["config"]["epochs"]:
        raise InputError(
            f"{run}: training has done {len(history)} of {manifest['config']['epochs']} epochs. "
            "The same train command finishes it."
        )
    file, feature_cache = read_annotations(annotations), FeatureCache(cache)
    require_cached(file, feature_cache)
    if difference := describe_difference(feature_cache.fingerprint, manifest["cache"]["fingerprint"]):
        raise InputError(f"{cache} holds other features than {run} was trained on: {difference}")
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

    # Figures from an earlier evaluation must never stand beside these predictions.
    for name in (METRICS, REPORT):
        (out / name).unlink(missing_ok=True)
    write_predictions(out / PREDICTIONS, file.questions, predictions)
    if not file.has_answers:
        return Evaluation(predictions, None, {"Predictions": out / PREDICTIONS})
    metrics = compute_metrics(file.questions, predictions)
    write_json(out / METRICS, metrics)
    hardware = f"{features.device}, {mixed_precision_name(features.device, precision)}"
    page = render_report(file, scores, metrics, manifest, history, epoch, caveats, hardware)
    write_atomically(out / REPORT, page.encode(errors="replace"))
    return Evaluation(
        predictions,
        metrics,
        {"Predictions": out / PREDICTIONS, "Metrics": out / METRICS, "Report": out / REPORT},
    )


def _load_best(folder: RunFolder, manifest: dict[str, Any]) -> tuple[QTG, int]:
    checkpoint = load_checkpoint(folder.best)
    model = build_model(make_config(manifest["config"]), manifest["width"], len(manifest["types"]))
    try:
        model.load_state_dict(checkpoint["model"])
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{folder.best}: not a checkpoint of the model in {folder.manifest_path}") from error
    return model, checkpoint["epoch"]
