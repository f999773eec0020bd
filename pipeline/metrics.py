"""Avg-acc, IFWAA (Eq. 13) and EWAA (Eq. 14), in percent, with chance and intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question, footage_numbers
from qtgvqa.pipeline.intervals import seed_margin, video_margin

SUMMARY_NAMES = {"avg_acc": "Avg-acc", "ifwaa": "IFWAA", "ewaa": "EWAA"}
RESAMPLES = 2000
_FEWEST_VIDEOS_TO_COMPARE = 5  # fewer often agree by luck, and then show no doubt at all
_ANY_DIFFERENCE = (-100.0, 100.0)

Metrics = dict[str, Any]
Interval = tuple[float, float]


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
    names, types = _types(questions)
    counts = np.bincount(types)
    hits = np.bincount(types, _is_right(questions, predictions))
    lucky_hits = np.bincount(types, [question.chance for question in questions])
    metrics: Metrics = {key: float(value) for key, value in _summaries(hits, counts).items()}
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
        metrics["skipped"], by_type = len(skipped), Counter(question.type for question in skipped)
        for name, row in metrics["per_type"].items():
            row["skipped"] = by_type[name]
    return metrics


def chance_summaries(metrics: Metrics) -> dict[str, float]:
    """What guessing scores on each of the three summaries."""
    chances, counts = np.array([(row["chance"], row["count"]) for row in metrics["per_type"].values()]).T
    return {key: float(value) for key, value in _summaries(chances * counts / 100, counts).items()}


def bootstrap_intervals(
    questions: Sequence[Question], predictions: Sequence[int]
) -> tuple[dict[str, Interval], dict[str, Interval]]:
    """95% percentile intervals of the summaries and of the types' accuracies."""
    names, types = _types(questions)
    videos = footage_numbers(questions)
    by_type, summaries = _resample(types, videos, _is_right(questions, predictions))

    def interval(values: NDArray, videos_seen: int) -> Interval:
        low, high = np.percentile(values, [2.5, 97.5])
        # Resampling finds no doubt in answers that are all right or all wrong; the exact binomial bound does.
        bound = 100 * 0.025 ** (1 / videos_seen)
        if np.allclose(values, 100):
            return bound, 100.0
        if np.allclose(values, 0):
            return 0.0, 100 - bound
        return float(low), float(high)

    return {key: interval(values, videos.max() + 1) for key, values in summaries.items()}, {
        name: interval(by_type[at], len(set(videos[types == at]))) for at, name in enumerate(names)
    }


def paired_intervals(
    questions: Sequence[Question], first: Sequence[Sequence[int]], second: Sequence[Sequence[int]]
) -> list[Interval] | None:
    """95% intervals of the first runs' mean lead over the second runs', on each type and then on each summary.

    They cover other test videos and other seeds. None if a side has one run, which shows nothing of other seeds.
    S seeds, V videos, N types, C columns.
    """
    if min(len(first), len(second)) < 2:
        return None
    types, videos = _types(questions)[1], footage_numbers(questions)

    def by_video(values: NDArray) -> NDArray:
        """Sums [V, N] of a value for each question."""
        sums = np.zeros((videos.max() + 1, types.max() + 1))
        np.add.at(sums, (videos, types), values)
        return sums

    counts = by_video(np.ones(len(questions)))
    totals = counts.sum(0)  # [N]
    if len(counts) < _FEWEST_VIDEOS_TO_COMPARE:
        return [_ANY_DIFFERENCE] * (len(totals) + len(SUMMARY_NAMES))
    hits = [np.array([by_video(_is_right(questions, run)) for run in runs]) for runs in (first, second)]  # [S, V, N]
    first_figures, second_figures = (_columns(side.sum(1), totals) for side in hits)  # [S, C]
    leads = first_figures.mean(0) - second_figures.mean(0)  # [C]

    # Every metric is linear in the answers, so the metric of the difference is the difference of the metrics.
    gaps = hits[0].mean(0) - hits[1].mean(0)  # [V, N]
    left_out = _columns(gaps.sum(0) - gaps, totals - counts)  # [V, C]
    weights = _columns(counts, totals)  # [V, C]

    intervals = []
    for column, lead in enumerate(leads):
        if np.count_nonzero(weights[:, column]) < _FEWEST_VIDEOS_TO_COMPARE:
            intervals.append(_ANY_DIFFERENCE)
            continue
        # Each margin keeps its own t. One t for both would trust a few seeds that agree by luck.
        margin = np.hypot(
            video_margin(left_out[:, column], weights[:, column]),
            seed_margin(first_figures[:, column], second_figures[:, column]),
        )
        low, high = np.clip([lead - margin, lead + margin], *_ANY_DIFFERENCE)
        intervals.append((float(low), float(high)))
    return intervals


def _columns(hits: NDArray, counts: NDArray) -> NDArray:
    """Each type's accuracy and then each summary [..., N + 3], from right answers and questions by type [..., N]."""
    counts = np.broadcast_to(counts, hits.shape)
    by_type = 100 * hits / np.maximum(counts, 1)
    summaries = np.stack(list(_summaries(hits, counts).values()), -1)
    return np.concatenate([by_type, summaries], -1)


def _resample(types: NDArray, videos: NDArray, is_right: NDArray) -> tuple[list[NDArray], dict[str, NDArray]]:
    """Each type's accuracy and each summary, over resamples of whole videos: answers about one are not independent."""
    rng, video_count = np.random.default_rng(0), videos.max() + 1
    hits, counts = np.empty((2, RESAMPLES, types.max() + 1))
    for resample in range(RESAMPLES):
        copies = np.bincount(rng.integers(video_count, size=video_count), minlength=video_count)[videos]
        hits[resample], counts[resample] = np.bincount(types, copies * is_right), np.bincount(types, copies)
    by_type = [100 * hit[count > 0] / count[count > 0] for hit, count in zip(hits.T, counts.T, strict=True)]
    return by_type, _summaries(hits, counts)


def type_names(questions: Sequence[Question]) -> list[str]:
    """The most frequent first."""
    counts = Counter(question.type for question in questions)
    return sorted(counts, key=lambda name: (-counts[name], name))


def _types(questions: Sequence[Question]) -> tuple[list[str], NDArray[np.intp]]:
    ids = {name: index for index, name in enumerate(type_names(questions))}
    return list(ids), np.array([ids[question.type] for question in questions])


def _is_right(questions: Sequence[Question], predictions: Sequence[int]) -> NDArray[np.float64]:
    return np.array([question.is_right(chosen) for question, chosen in zip(questions, predictions, strict=True)], float)


def _summaries(hits: NDArray, counts: NDArray) -> dict[str, NDArray]:
    """From right answers and questions by type [..., N]. A type without questions is left out."""
    inverse_counts = (counts > 0) / np.maximum(counts, 1)
    accuracy = 100 * hits * inverse_counts
    return {
        "avg_acc": 100 * hits.sum(-1) / counts.sum(-1),
        "ifwaa": (accuracy * inverse_counts).sum(-1) / inverse_counts.sum(-1),  # Eq. 13
        "ewaa": accuracy.sum(-1) / (counts > 0).sum(-1),  # Eq. 14
    }
