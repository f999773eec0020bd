"""Reads a folder of numbered pictures as a video."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qtgvqa.features.errors import VideoError
from qtgvqa.features.folders import as_one_sequence, own_frames
from qtgvqa.features.sampling import Sampling
from qtgvqa.features.video.container import checked_status
from qtgvqa.features.video.limits import refuse_if_too_large, refuse_if_too_long
from qtgvqa.features.video.pixels import resized
from qtgvqa.features.video.sampled import Heartbeat, Pixels, SampledVideo, Selection

# The content decides the format, but only among these: Pillow would hand PostScript to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


def read(folder: Path, heartbeat: Heartbeat, selection: Selection) -> SampledVideo:
    """Only the sampled pictures are opened."""
    frames = own_frames(folder)
    if selection.segment:
        raise VideoError(
            "it is a folder of pictures, which has no clock to find a start and an end by. "
            "Leave them blank, or give the segment's pictures a folder of their own"
        )
    refuse_if_too_long(len(frames), 0)
    names = as_one_sequence(frames)
    span = range(len(names))
    kept = []
    for index in selection.wanted(span):
        heartbeat()
        kept.append(_pixels(folder / names[index], selection.sampling))
    return SampledVideo(span, selection.sampling, np.stack(kept))


def _pixels(path: Path, sampling: Sampling) -> Pixels:
    """[3, size, size]."""
    try:
        checked_status(path)
        with Image.open(path, formats=_FORMATS) as picture:
            refuse_if_too_large(*picture.size)
            # A camera's JPEG may carry a preview as a second picture.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise VideoError("it holds several pictures")
            ImageOps.exif_transpose(picture, in_place=True)
            return resized(_rgb(picture), sampling)
    except UnidentifiedImageError as error:
        raise VideoError(f"{path.name}: it is not a picture, or its header is damaged") from error
    except (VideoError, Image.DecompressionBombError) as error:
        raise VideoError(f"{path.name}: {error}") from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
        raise VideoError(f"{path.name}: it cannot be read, or is damaged ({error})") from error


def _rgb(picture: Image.Image) -> Pixels:
    """[H, W, 3]. Alpha is dropped, as it is from a video."""
    is_16_bit_grey = picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM")
    if is_16_bit_grey:
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))  # `convert` would clip at 255
    elif picture.mode in ("I", "F"):
        raise VideoError("its pixels are signed or 32-bit numbers, which do not say what is white")
    picture.info.pop("transparency", None)
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))
