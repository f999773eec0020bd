"""The one interface of the video readers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtgvqa.features.sampling import (
    DEFAULT_SAMPLING,
    Sampling,
    Segment,
    distinct_indices,
    frames_within,
    sample_indices,
)

Pixels = NDArray[np.uint8]

# Readers call it as they advance, which tells a long video from a hung decoder.
Heartbeat = Callable[[], object]


@dataclass(frozen=True)
class Selection:
    """What is wanted of a file."""

    sampling: Sampling = DEFAULT_SAMPLING
    segment: Segment | None = None

    def span(self, times: NDArray[np.float64]) -> range:
        """The frames to sample from, given the second at which each of the video's appears."""
        return frames_within(times, self.segment) if self.segment else range(len(times))

    def wanted(self, span: range) -> list[int]:
        return [span[index] for index in distinct_indices(len(span), self.sampling)]


WHOLE_VIDEO = Selection()


@dataclass(frozen=True)
class SampledVideo:
    span: range  # of the frames that a player shows
    sampling: Sampling
    pixels: Pixels  # [distinct frames, 3, size, size], RGB
    bad_packets: int = 0

    @property
    def frame_count(self) -> int:
        return len(self.span)

    @property
    def indices(self) -> NDArray[np.int64]:
        """[clips, frames a clip], counted from the start of the file."""
        return self.span.start + sample_indices(self.frame_count, self.sampling)

    @property
    def rows(self) -> NDArray[np.intp]:
        """[clips, frames a clip]: each sampled frame's row in `pixels`."""
        return np.unique(self.indices, return_inverse=True)[1]
