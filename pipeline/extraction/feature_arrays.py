"""One video's array from another tool: whether it is sound, and how it fills a cache's clips."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qtgvqa.features.sampling import Sampling, sample_indices

_LONGEST_NORMALISED = 1.02  # CLIP's own output is about 10 long, and a mean of normalised frames is under 1
_SHORTEST = 1e-4  # of which float16 keeps little but zeros


class FlawError(Exception):
    """One video's array cannot be used. The message goes on from "its entry in FILE"."""


class WidthError(FlawError):
    """Another model made it."""


class Entry(NamedTuple):
    """A video's array, which has not been read yet."""

    place: str
    read: Callable[[], NDArray]


def checked(array: NDArray, width: int) -> NDArray[np.float32]:
    """[..., width], of any of the shapes that can be imported."""
    if array.dtype.kind != "f":
        raise FlawError(f"holds {array.dtype}, not floats")
    if not array.size or not 1 <= array.squeeze().ndim <= 3:
        raise FlawError(f"has the shape {list(array.shape)}, not [width], [frames, width] or [clips, frames, width]")
    if array.shape[-1] != width:
        raise WidthError(f"is {array.shape[-1]} wide, not {width}: its shape is {list(array.shape)}")
    with np.errstate(over="ignore"):
        values = array.astype(np.float32, copy=False)
    if not np.abs(values).max() <= np.finfo(np.float16).max:  # false for NaN too
        raise FlawError("has values that are not finite, or too large")
    is_zero = _lengths(values) < _SHORTEST
    if is_zero.all():
        raise FlawError("is all zeros, which stands for a video that could not be read")
    if is_zero.any():
        raise FlawError(
            f"has frames that are all zeros, from row {is_zero.argmax()} on. If they are padding, cut it off"
        )
    return values


def is_normalised(values: NDArray[np.float32]) -> bool:
    return bool(_lengths(values).max() <= _LONGEST_NORMALISED)


def _lengths(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.sqrt(np.vecdot(values, values))


def spread(values: NDArray[np.float32], shape: Sampling) -> NDArray[np.float16]:
    """To [clips, frames a clip, width], in order, and so that every row counts."""
    rows = values.reshape(-1, values.shape[-1])  # [T, width]
    slots = shape.clips * shape.frames_per_clip
    if len(rows) <= slots:
        middles = (2 * np.arange(slots) + 1) * len(rows) // (2 * slots)
        filled = rows.astype(np.float16)[middles]
    else:
        filled = _stretch_means(rows, slots).astype(np.float16)
    return filled.reshape(shape.clips, shape.frames_per_clip, -1)


def _stretch_means(rows: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """[T, width] to [count, width]. `np.add.reduceat` takes several times as long."""
    edges = np.arange(count + 1) * len(rows) // count
    lengths = np.diff(edges)
    shortest = lengths.min()
    sums = rows[edges[:-1, None] + np.arange(shortest)].sum(1)
    is_longer = lengths > shortest  # by one row
    sums[is_longer] += rows[edges[1:][is_longer] - 1]
    return sums / lengths[:, None].astype(np.float32)


def sampled(values: NDArray[np.float32], shape: Sampling) -> NDArray[np.float16]:
    """To [clips, frames a clip, width], as extraction would: from a row for every frame, or from those very clips."""
    clips = shape.clips, shape.frames_per_clip
    if values.shape[-3:-1] == clips:
        return values.reshape(*clips, -1).astype(np.float16)
    if values.squeeze().ndim > 2:
        raise FlawError(f"has the shape {list(values.shape)}, but the cache has {clips[0]} clips of {clips[1]} frames")
    rows = values.reshape(-1, values.shape[-1])  # [T, width]
    return rows[sample_indices(len(rows), shape)].astype(np.float16)


def frame_identities(features: NDArray[np.float16]) -> NDArray[np.int64]:
    """[clips, frames a clip]. The frame numbers are lost, but a repeated frame still shows by its equal row."""
    frames = np.ascontiguousarray(features).view(f"V{features[0, 0].nbytes}").ravel()  # each row as one value
    _, first_places, kinds = np.unique(frames, return_index=True, return_inverse=True)
    numbers = first_places.argsort().argsort()  # in the order of first appearance
    return numbers[kinds].reshape(features.shape[:2])
