"""A decoded picture to CLIP's input size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import IMAGE_SIZE
from qtgvqa.features.video.sampled import Pixels


def orient(picture: Pixels, display_matrix: Sequence[int]) -> Pixels:
    """Turn and mirror [H, W, 3] as FFmpeg's 3 x 3 display matrix tells a player to."""
    x_from_x, y_from_x, _, x_from_y, y_from_y = display_matrix[:5]
    straight, crossed = abs(x_from_x) + abs(y_from_y), abs(y_from_x) + abs(x_from_y)
    if min(straight, crossed) > 0.02 * max(straight, crossed):
        raise VideoError("its rotation is not a multiple of 90 degrees")
    if crossed > straight:
        picture, x_sign, y_sign = picture.transpose(1, 0, 2), x_from_y, y_from_x
    else:
        x_sign, y_sign = x_from_x, y_from_y
    return picture[:: -1 if y_sign < 0 else 1, :: -1 if x_sign < 0 else 1].copy()


def squash(picture: Pixels) -> Pixels:
    """[H, W, 3] to [3, 224, 224], cropping nothing."""
    # uint8 in channels-last order takes torch's vectorised path, which follows PIL's bicubic filter.
    batch = torch.from_numpy(picture).contiguous()[None].permute(0, 3, 1, 2)
    return F.interpolate(batch, (IMAGE_SIZE, IMAGE_SIZE), mode="bicubic", antialias=True)[0].numpy()
