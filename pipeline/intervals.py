"""How far a difference between two models may be off, at 95%: by the choice of test videos, and by that of seeds.

S seeds, V videos.
"""

import numpy as np
from numpy.typing import NDArray

_CONFIDENCE = 0.95
_STEPS = 2048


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
