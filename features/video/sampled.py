"""The one interface of the video readers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

# Readers call it as they advance, which tells a long video from a hung decoder.
Heartbeat = Callable[[], object]


@dataclass(frozen=True)
class SampledVideo:
    frame_count: int  # frames that a player shows
    pixels: Pixels  # [len(distinct_indices(frame_count)), 3, 224, 224], RGB
    bad_packets: int = 0
