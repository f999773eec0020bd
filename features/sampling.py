"""Which frames of a video are embedded, and at what size."""

import numpy as np
from numpy.typing import NDArray

CLIPS = 8
FRAMES_PER_CLIP = 16
IMAGE_SIZE = 224


def sample_indices(frame_count: int) -> NDArray[np.int64]:
    """Frame numbers [CLIPS, FRAMES_PER_CLIP], as SUTD-TrafficQA's own preprocessing picks them."""
    if frame_count < 1:
        raise ValueError("a video needs at least one frame")
    centres = np.linspace(0, frame_count, CLIPS + 2).astype(np.int64)[1:-1]
    offsets = np.arange(FRAMES_PER_CLIP) - FRAMES_PER_CLIP // 2
    return np.clip(centres[:, None] + offsets, 0, frame_count - 1)


def distinct_indices(frame_count: int) -> list[int]:
    """The sampled frame numbers, ascending and each once: the clips of a short video overlap."""
    return np.unique(sample_indices(frame_count)).tolist()
