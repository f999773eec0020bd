"""The metrics of a predictions file from anywhere."""

from pathlib import Path

from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.metrics import Metrics, compute_metrics
from qtgvqa.pipeline.predictions import read_predictions
from qtgvqa.pipeline.progress import say


def score(annotations: Path, predictions: Path) -> Metrics:
    """The same object as metrics.json."""
    file = read_annotations(annotations)
    file.require_answers("scoring")
    for caveat in file.caveats:
        say(caveat)
    chosen = read_predictions(predictions, file)
    if blank := sum(not question.options[index] for question, index in zip(file.questions, chosen, strict=True)):
        say(f"{blank:,} predictions point at a blank option, and count as wrong.")
    return compute_metrics(file.questions, chosen)
