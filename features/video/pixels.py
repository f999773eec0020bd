"""A decoded picture to CLIP's input size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import DEFAULT_SAMPLING, Sampling
from qtgvqa.features.video.sampled import Pixels

_MAX_CROPPED_ASPECT = 50


def orient(picture: Pixels, display_matrix: Sequence[int]) -> Pixels:
    """Turn and mirror [H, W, 3] as FFmpeg's 3 x 3 display matrix tells a player to."""
    x_from_x, y_from_x, _, x_from_y, y_from_y = display_matrix[:5]
    straight, crossed = abs(x_from_x) + abs(y_from_y), abs(y_from_x) + abs(x_from_y)
    if min(straight, crossed) > 0.02 * max(straight, crossed):
        raise VideoError("its rotation is not a multiple of 90 degrees")
    if crossed > straight:
        picture = picture.transpose(1, 0, 2)
        x_sign = x_from_y
        y_sign = y_from_x
    else:
        x_sign, y_sign = x_from_x, y_from_y
    return picture[:: -1 if y_sign < 0 else 1, :: -1 if x_sign < 0 else 1].copy()


def resized(picture: Pixels, sampling: Sampling = DEFAULT_SAMPLING) -> Pixels:
    """[H, W, 3] to [3, size, size]. A crop is CLIP's own: the short side is scaled to the size, and the middle kept."""
    size = sampling.image_size
    sides = picture.shape[:2]
    height, width = (size * side // min(sides) for side in sides) if sampling.resize == "crop" else (size, size)
    if max(height, width) > _MAX_CROPPED_ASPECT * size:
        raise VideoError(f"its {sides[1]}x{sides[0]} frames are too narrow to crop")
    # uint8 in channels-last order takes torch's vectorised path, which follows PIL's bicubic filter.
    batch = torch.from_numpy(picture).contiguous()[None].permute(0, 3, 1, 2)
    scaled = F.interpolate(batch, (height, width), mode="bicubic", antialias=True)[0].numpy()
    top, left = round((height - size) / 2), round((width - size) / 2)
    return scaled[:, top : top + size, left : left + size]
