"""Avg-acc, IFWAA (Eq. 13) and EWAA (Eq. 14), in percent, with chance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question, type_names

SUMMARY_NAMES = {"avg_acc": "Avg-acc", "ifwaa": "IFWAA", "ewaa": "EWAA"}

Metrics = dict[str, Any]


def file_metrics(file: Annotations, predictions: Sequence[int]) -> Metrics:
    """The object in metrics.json, with "groups" where the set's own scorer reports any."""

    def as_one_type(questions: Sequence[Question], name: str, types: Sequence[str]) -> list[Question]:
        return [replace(question, type=name) for question in questions if question.type.upper() in types]

    metrics = compute_metrics(file.questions, predictions, file.skipped)
    for name, types in file.groups.items():
        if chosen := [at for q, at in zip(file.questions, predictions, strict=True) if q.type.upper() in types]:
            row = compute_metrics(as_one_type(file.questions, name, types), chosen)["per_type"][name]
            skipped = {"skipped": len(as_one_type(file.skipped, name, types))} if file.skipped else {}
            metrics.setdefault("groups", {})[name] = row | skipped
    return metrics


def compute_metrics(
    questions: Sequence[Question], predictions: Sequence[int], skipped: Sequence[Question] = ()
) -> Metrics:
    names, types = numbered_types(questions)
    counts = np.bincount(types)
    hits = np.bincount(types, right_answers(questions, predictions))
    lucky_hits = np.bincount(types, [question.chance for question in questions])
    metrics: Metrics = {key: float(value) for key, value in summaries_of(hits, counts).items()}
    metrics |= {
        "chance": float(100 * lucky_hits.sum() / counts.sum()),
        "per_type": {
            name: {
                "accuracy": float(100 * hit / count),
                "count": int(count),
                "chance": float(100 * lucky / count),
            }
            for name, hit, count, lucky in zip(names, hits, counts, lucky_hits, strict=True)
        },
    }
    if skipped:
        metrics["skipped"] = len(skipped)
        by_type = Counter(question.type for question in skipped)
        for name, row in metrics["per_type"].items():
            row["skipped"] = by_type[name]
    return metrics


def accuracies(metrics: Metrics) -> list[float]:
    """Each type's, and then each summary."""
    return [*(row["accuracy"] for row in metrics["per_type"].values()), *(metrics[key] for key in SUMMARY_NAMES)]


def chance_summaries(metrics: Metrics) -> dict[str, float]:
    """What guessing scores on each of the three summaries."""
    chances, counts = np.array([(row["chance"], row["count"]) for row in metrics["per_type"].values()]).T
    return {key: float(value) for key, value in summaries_of(chances * counts / 100, counts).items()}


def numbered_types(questions: Sequence[Question]) -> tuple[list[str], NDArray[np.intp]]:
    ids = {name: index for index, name in enumerate(type_names(questions))}
    return list(ids), np.array([ids[question.type] for question in questions])


def right_answers(questions: Sequence[Question], predictions: Sequence[int]) -> NDArray[np.float64]:
    return np.array([question.is_right(chosen) for question, chosen in zip(questions, predictions, strict=True)], float)


def summaries_of(hits: NDArray, counts: NDArray) -> dict[str, NDArray]:
    """From right answers and questions by type [..., N]. A type without questions is left out."""
    inverse_counts = (counts > 0) / np.maximum(counts, 1)
    accuracy = 100 * hits * inverse_counts
    return {
        "avg_acc": 100 * hits.sum(-1) / counts.sum(-1),
        "ifwaa": (accuracy * inverse_counts).sum(-1) / inverse_counts.sum(-1),  # Eq. 13
        "ewaa": accuracy.sum(-1) / (counts > 0).sum(-1),  # Eq. 14
    }
