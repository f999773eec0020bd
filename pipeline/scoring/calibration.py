"""Temperature scaling, and how well probabilities match the share of right answers.

Q questions, O options. Blank options score -inf.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BINS = 15


def probabilities(scores: NDArray, temperature: float) -> NDArray[np.float64]:
    """[Q, O]."""
    weights = np.exp((scores.astype(float) - scores.max(1, keepdims=True)) / temperature)
    return weights / weights.sum(1, keepdims=True)


def log_odds(scores: NDArray, options: NDArray | int, temperature: float) -> NDArray[np.float64]:
    """[Q]: of one option of each question against all others. Unlike its probability, this does not saturate."""
    scaled = scores.astype(float) / temperature
    is_own = np.arange(scores.shape[1]) == np.reshape(options, (-1, 1))
    own, others = (np.where(chosen, scaled, -np.inf) for chosen in (is_own, ~is_own))
    return own.max(1) - np.logaddexp.reduce(others, 1)


def falls_in_log_odds(scores: NDArray, changed: Sequence[NDArray], temperature: float) -> NDArray[np.float64]:
    """[Q, changes]: of the option that `scores` choose. 0 for one that has no rival."""
    chosen = scores.argmax(1)
    before, *after = (np.nan_to_num(log_odds(values, chosen, temperature)) for values in (scores, *changed))
    return before[:, None] - np.stack(after, 1)


def fit_temperature(scores: NDArray, answers: NDArray) -> float:
    """The one with the lowest cross-entropy.

    The targets are softened as Platt's are, or a few questions that are all answered right would promise certainty.
    """
    is_option = np.isfinite(scores)
    doubt = 1 / (len(answers) + 2)
    targets = is_option * doubt / np.maximum(is_option.sum(1, keepdims=True) - 1, 1)
    targets[np.arange(len(answers)), answers] = 1 - doubt
    finite = np.where(is_option, scores.astype(float), 0)
    spread = float(np.mean(scores.max(1) - np.where(is_option, scores, np.inf).min(1)))
    if not spread:
        return 1.0
    low, high = spread / 1e3, spread * 1e3
    for _ in range(40):  # the slope rises with the inverse temperature, so halving finds its zero
        middle = (low * high) ** 0.5
        is_too_sure = ((probabilities(scores, middle) - targets) * finite).sum() > 0
        low, high = (middle, high) if is_too_sure else (low, middle)
    return (low * high) ** 0.5


def calibration_error(chances: NDArray, answers: NDArray) -> float:
    """Expected calibration error in points, from probabilities [Q, O], over equally wide bins of the top one."""
    confidence = chances.max(1)
    gaps = (chances.argmax(1) == answers) - confidence
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(100 * np.abs(np.bincount(bins, gaps)).sum() / len(answers))


def describe_calibration(scores: NDArray, answers: NDArray, temperature: float | None) -> dict[str, float | None]:
    """The content of calibration.json."""
    return {
        "temperature": temperature,
        "calibration_error": calibration_error(probabilities(scores, temperature or 1), answers),
        "uncalibrated_error": calibration_error(probabilities(scores, 1), answers),
    }
