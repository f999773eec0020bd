"""Sixteen frames as one picture, which Efficient-VideoQA has CLIP encode in a single pass."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

_SIDE = 4


def tiled_picture(frames: NDArray[np.uint8], rows: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Distinct frames [n, 3, S, S], and the row of each sampled frame, to [3, S, S]: time runs as text is read."""
    middles = ((np.arange(_SIDE**2) + 0.5) * rows.size / _SIDE**2).astype(int)
    chosen = torch.from_numpy(frames[rows.ravel()[middles]]).unflatten(0, (_SIDE, _SIDE))  # [4, 4, 3, S, S]
    sheet = chosen.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)  # [3, 4 S, 4 S]
    return F.interpolate(sheet[None], frames.shape[-2:], mode="bicubic", antialias=True)[0].numpy()
