"""Writes predictions.csv, in SUTD-TrafficQA's submission format, and probabilities.csv."""

import hashlib
import json
from collections.abc import Sequence

from qtgvqa.pipeline.common.csv_text import csv_bytes
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question

KEYS_SUFFIX = ".keys.csv"
PREDICTIONS_FILE = "predictions.csv"
KEYS_FILE = f"predictions{KEYS_SUFFIX}"
PREDICTION_COLUMNS = ("record_id", "predicted_answer")
KEY = "question_key"  # ties a prediction to its question by content, since an id may be only a row's number


def prediction_names(annotations: Annotations) -> list[str]:
    return [PREDICTIONS_FILE, KEYS_FILE] if annotations.has_ids else [PREDICTIONS_FILE]


def prediction_files(annotations: Annotations, predictions: Sequence[int]) -> dict[str, bytes]:
    """By name. With ids, predictions.csv keeps the two columns of a submission, and the keys go beside it."""
    names = prediction_names(annotations)
    return {name: format_predictions(annotations.questions, predictions, keyed=name == names[-1]) for name in names}


def format_predictions(questions: Sequence[Question], predictions: Sequence[int], *, keyed: bool = False) -> bytes:
    if not keyed:
        return _as_csv(PREDICTION_COLUMNS, questions, [[index] for index in predictions])
    cells = [[index, question_key(question)] for question, index in zip(questions, predictions, strict=True)]
    return _as_csv((*PREDICTION_COLUMNS, KEY), questions, cells)


def format_probabilities(questions: Sequence[Question], probabilities: Sequence[Sequence[float]]) -> bytes:
    columns = ["record_id", *(f"option{index}" for index in range(len(probabilities[0])))]
    return _as_csv(columns, questions, [[f"{value:.6g}" for value in row] for row in probabilities])


def _as_csv(columns: Sequence[str], questions: Sequence[Question], cells: Sequence[Sequence[object]]) -> bytes:
    return csv_bytes([columns, *([question.record_id, *row] for question, row in zip(questions, cells, strict=True))])


def question_key(question: Question) -> str:
    """Starts with a letter, so that no spreadsheet takes it for a number. Stored files depend on this form."""
    options = list(question.options)
    while options and not options[-1]:
        options.pop()  # how many blanks trail depends on the other rows
    content = json.dumps([question.video, question.text, options])
    return "k" + hashlib.sha256(content.encode()).hexdigest()[:12]
