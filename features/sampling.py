"""Which frames of a video are embedded, and at what size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError

MAX_FRAMES_SAMPLED = 1024
RESIZES = ("squash", "crop")
_ROUNDING_SECONDS = 1e-6


@dataclass(frozen=True)
class Sampling:
    clips: int = 8
    frames_per_clip: int = 16
    resize: str = "squash"
    image_size: int = 224

    def __post_init__(self) -> None:
        if min(self.clips, self.frames_per_clip) < 1 or self.clips * self.frames_per_clip > MAX_FRAMES_SAMPLED:
            raise ValueError(f"clips and frames must be at least 1, and their product at most {MAX_FRAMES_SAMPLED:,}")
        if self.resize not in RESIZES:
            raise ValueError(f"resize must be {' or '.join(RESIZES)}")


DEFAULT_SAMPLING = Sampling()


class Segment(NamedTuple):
    """In seconds from the first frame that a player shows."""

    start: float
    end: float


def sample_indices(frame_count: int, sampling: Sampling = DEFAULT_SAMPLING) -> NDArray[np.int64]:
    """Frame numbers [clips, frames a clip], as SUTD-TrafficQA's own preprocessing picks them."""
    if frame_count < 1:
        raise ValueError("a video needs at least one frame")
    centres = np.linspace(0, frame_count, sampling.clips + 2).astype(np.int64)[1:-1]
    offsets = np.arange(sampling.frames_per_clip) - sampling.frames_per_clip // 2
    return np.clip(centres[:, None] + offsets, 0, frame_count - 1)


def distinct_indices(frame_count: int, sampling: Sampling = DEFAULT_SAMPLING) -> list[int]:
    """The sampled frame numbers, ascending and each once: the clips of a short video overlap."""
    return np.unique(sample_indices(frame_count, sampling)).tolist()


def frames_within(times: NDArray[np.float64], segment: Segment) -> range:
    """Those that appear during the segment or, if none does, the one on show. `times` ascend from 0."""
    first, stop = np.searchsorted(times, np.array(segment) - _ROUNDING_SECONDS).tolist()
    if first < stop:
        return range(first, stop)
    ends_at = times[-1] * len(times) / max(len(times) - 1, 1)
    if first == len(times) and segment.start >= ends_at - _ROUNDING_SECONDS:
        raise VideoError(f"the segment starts at {segment.start:g} s, but the video ends at {ends_at:.2f} s")
    return range(max(first - 1, 0), max(first, 1))
