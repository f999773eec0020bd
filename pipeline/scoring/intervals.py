"""95% intervals of a run's metrics, and of the difference between two models.

S seeds, V videos or groups of them, N types, C columns.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from qtgvqa.pipeline.datasets.question import Question, group_numbers
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES, numbered_types, right_answers, summaries_of

_CONFIDENCE = 0.95
_STEPS = 2048
RESAMPLES = 2000
FEWEST_VIDEOS = 5  # fewer often agree by luck, and then show no doubt at all
_ANY_DIFFERENCE = (-100.0, 100.0)

Interval = tuple[float, float]


def bootstrap_intervals(
    questions: Sequence[Question], predictions: Sequence[int]
) -> tuple[dict[str, Interval], dict[str, Interval]]:
    """95% percentile intervals of the summaries and of the types' accuracies."""
    names, types = numbered_types(questions)
    videos = group_numbers(questions)
    by_type, summaries = _resample(types, videos, right_answers(questions, predictions))

    def interval(values: NDArray, videos_seen: int) -> Interval:
        # Resampling finds no doubt in answers that are all right or all wrong; the exact binomial bound does.
        bound = 100 * 0.025 ** (1 / videos_seen)
        if np.allclose(values, 100):
            return bound, 100.0
        if np.allclose(values, 0):
            return 0.0, 100 - bound
        if videos_seen < FEWEST_VIDEOS:
            return 0.0, 100.0
        # Resamples of a few videos spread too little, so the percentiles move out as Student's t does.
        tail = NormalDist().cdf(-student_t(videos_seen - 1) * (videos_seen / (videos_seen - 1)) ** 0.5)
        low, high = np.quantile(values, [tail, 1 - tail])
        return float(low), float(high)

    of_summaries = {key: interval(values, len(set(videos))) for key, values in summaries.items()}
    of_types = {name: interval(by_type[at], len(set(videos[types == at]))) for at, name in enumerate(names)}
    return of_summaries, of_types


def paired_intervals(
    questions: Sequence[Question], first: Sequence[Sequence[int]], second: Sequence[Sequence[int]]
) -> list[Interval] | None:
    """95% intervals of the first runs' mean lead over the second runs', on each type and then on each summary.

    They cover other test videos and other seeds. None if a side has one run, which shows nothing of other seeds.
    """
    return _paired(questions, first, second) if min(len(first), len(second)) > 1 else None


def lead_intervals(questions: Sequence[Question], first: Sequence[int], second: Sequence[int]) -> list[Interval]:
    """The same for two trained models as they are. These cover other test videos, and say nothing of other seeds."""
    return _paired(questions, [first], [second])


def _paired(
    questions: Sequence[Question], first: Sequence[Sequence[int]], second: Sequence[Sequence[int]]
) -> list[Interval]:
    types = numbered_types(questions)[1]
    videos = group_numbers(questions)

    def by_video(values: NDArray) -> NDArray:
        """Sums [V, N] of a value for each question."""
        sums = np.zeros((videos.max() + 1, types.max() + 1))
        np.add.at(sums, (videos, types), values)
        return sums

    counts = by_video(np.ones(len(questions)))
    totals = counts.sum(0)  # [N]
    if len(counts) < FEWEST_VIDEOS:
        return [_ANY_DIFFERENCE] * (len(totals) + len(SUMMARY_NAMES))
    hits = [
        np.array([by_video(right_answers(questions, run)) for run in runs]) for runs in (first, second)
    ]  # [S, V, N]
    first_figures, second_figures = (_columns(side.sum(1), totals) for side in hits)  # [S, C]
    leads = first_figures.mean(0) - second_figures.mean(0)  # [C]

    # Every metric is linear in the answers, so the metric of the difference is the difference of the metrics.
    gaps = hits[0].mean(0) - hits[1].mean(0)  # [V, N]
    left_out = _columns(gaps.sum(0) - gaps, totals - counts)  # [V, C]
    weights = _columns(counts, totals)  # [V, C]

    intervals = []
    for column, lead in enumerate(leads):
        if np.count_nonzero(weights[:, column]) < FEWEST_VIDEOS:
            intervals.append(_ANY_DIFFERENCE)
            continue
        margin = video_margin(left_out[:, column], weights[:, column])
        if len(first) > 1:
            # Each margin keeps its own t. One t for both would trust a few seeds that agree by luck.
            margin = np.hypot(margin, seed_margin(first_figures[:, column], second_figures[:, column]))
        low, high = np.clip([lead - margin, lead + margin], *_ANY_DIFFERENCE)
        intervals.append((float(low), float(high)))
    return intervals


def _columns(hits: NDArray, counts: NDArray) -> NDArray:
    """Each type's accuracy and then each summary [..., N + 3], from right answers and questions by type [..., N]."""
    counts = np.broadcast_to(counts, hits.shape)
    by_type = 100 * hits / np.maximum(counts, 1)
    summaries = np.stack(list(summaries_of(hits, counts).values()), -1)
    return np.concatenate([by_type, summaries], -1)


def _resample(types: NDArray, videos: NDArray, is_right: NDArray) -> tuple[list[NDArray], dict[str, NDArray]]:
    """Each type's accuracy and each summary, over resamples of whole videos: answers about one are not independent."""
    rng = np.random.default_rng(0)
    video_count = videos.max() + 1
    hits, counts = np.empty((2, RESAMPLES, types.max() + 1))
    for resample in range(RESAMPLES):
        copies = np.bincount(rng.integers(video_count, size=video_count), minlength=video_count)[videos]
        hits[resample], counts[resample] = np.bincount(types, copies * is_right), np.bincount(types, copies)
    by_type = [100 * hit[count > 0] / count[count > 0] for hit, count in zip(hits.T, counts.T, strict=True)]
    return by_type, summaries_of(hits, counts)


def video_margin(left_out: NDArray, weights: NDArray) -> float:
    """By the jackknife, from the difference without each video [V] and each video's weight in it [V]."""
    variance = (len(left_out) - 1) * left_out.var()
    # Where a few videos carry most of the weight, as in IFWAA, the variance rests on those few.
    telling_videos = np.sum(weights**2) ** 2 / np.sum(weights**4)
    return student_t(max(telling_videos - 1, 1)) * float(np.sqrt(variance))


def seed_margin(first: NDArray, second: NDArray) -> float:
    """By Welch's method, from each model's figures [S], with at least two seeds each.

    Runs are not paired by seed: one seed gives two models little in common, and pairing would halve the evidence.
    """
    variances = np.array([figures.var(ddof=1) / len(figures) for figures in (first, second)])
    if not variances.any():
        return 0.0
    # Welch's own count is too high when the side with few seeds happens to show little spread.
    fewest_seeds = min(len(first), len(second))
    shares = variances / variances.sum()
    freedom = (fewest_seeds - 1) / np.sum(shares**2)
    return student_t(freedom) * float(np.sqrt(variances.sum()))


def student_t(freedom: float) -> float:
    """The size that Student's t stays below 95% of the time, for degrees of freedom from 1 up."""
    # With t = sqrt(freedom) tan(angle), the angle has the density cos(angle) ** (freedom - 1), on a finite range.
    edges = np.linspace(0, np.pi / 2, _STEPS + 1)
    middles = (edges[:-1] + edges[1:]) / 2
    mass = np.append(0, np.cumsum(np.cos(middles) ** (freedom - 1)))
    angle = np.interp(_CONFIDENCE * mass[-1], mass, edges)
    return float(np.sqrt(freedom) * np.tan(angle))
