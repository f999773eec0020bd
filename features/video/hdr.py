"""HDR pictures, HLG or PQ, to the SDR pictures that CLIP was trained on.

The curves are those of ITU-R BT.2100. FFmpeg's own mapping takes seconds to set up, and either clips everything above
diffuse white or darkens the whole picture.
"""

from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.container import open_video
from qtgvqa.features.video.demuxing import Packets
from qtgvqa.features.video.sampled import Pixels

Floats = NDArray[np.float32]

# The numbers of ITU-T H.273, which FFmpeg uses too.
_UNSPECIFIED = 2
_PQ, _HLG = 16, 18
_BT2020 = 9  # as primaries and as a matrix
_BT709_XY = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))
_BT601_XY = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070))
_P3_XY = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES_XY = {
    1: _BT709_XY,
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060)),
    6: _BT601_XY,
    7: _BT601_XY,
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: _P3_XY,
    12: _P3_XY,
}
_D65_XY = (0.3127, 0.3290)

_FULL_SIGNAL = 255 << 8  # in the 16-bit RGB that FFmpeg makes of YUV
_WHITE_NITS = 203  # of white paper in HDR, which is SDR's 100%
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2
_SDR_GAMMA = 2.4
_KNEE = 0.8  # the SDR levels above it are shared with the highlights


class Colours(NamedTuple):
    """How a picture's numbers stand for light."""

    transfer: int
    primaries: int
    matrix: int

    @classmethod
    def of(cls, tagged: av.VideoFrame | av.VideoCodecContext) -> "Colours":
        return cls(tagged.color_trc, tagged.color_primaries, tagged.colorspace)

    def filled_from(self, other: "Colours") -> "Colours":
        return Colours(*(theirs if own == _UNSPECIFIED else own for own, theirs in zip(self, other, strict=True)))

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)


def frame_colours(frame: av.VideoFrame, header: Colours) -> Colours:
    """The frame's tags come first, as in FFmpeg. Decoding may wipe the header's, so take those before."""
    return Colours.of(frame).filled_from(header)


def is_hdr(path: Path) -> bool:
    """Whether the reader converts the first frame. The header cannot tell, since frames may contradict it."""
    try:
        with open_video(path) as (source, stream):
            codec = stream.cctx
            header = Colours.of(stream.cctx)
            codec.options |= {"skip_loop_filter": "all"}  # only the tags are wanted
            for packet in chain(Packets(source, stream, heartbeat=lambda: None), [None]):
                try:
                    frames = codec.decode(packet)
                except av.FFmpegError:  # the reader passes over a bad packet too
                    continue
                if frames:
                    return frame_colours(frames[0], header).is_hdr
    except av.FFmpegError as error:
        raise VideoError(f"it is not a video, or is cut short or damaged ({error.strerror})") from error
    raise VideoError("none of its frames can be decoded")


def sdr_picture(frame: av.VideoFrame, colours: Colours, reformatter: VideoReformatter, size: tuple[int, int]) -> Pixels:
    """[H, W, 3] in BT.709, scaled to `size`, which is (width, height)."""
    colours = colours.filled_from(Colours(colours.transfer, _BT2020, _BT2020))
    if colours.primaries not in _PRIMARIES_XY:
        raise VideoError(f"its HDR colours cannot be converted (primaries number {colours.primaries})")
    frame.colorspace = colours.matrix
    # Planar, since FFmpeg takes a shortcut from 8 bits to packed RGB that is two levels too dark.
    scaled = reformatter.reformat(frame, *size, "gbrp16le", interpolation="BICUBIC", threads=1)
    codes = np.asarray(scaled.to_ndarray(), np.uint16).reshape(-1, 3)
    light = _light_table(colours.transfer).take(codes)

    to_xyz = _rgb_to_xyz(_PRIMARIES_XY[colours.primaries])
    to_bt709 = np.linalg.inv(_rgb_to_xyz(_BT709_XY)) @ to_xyz
    if colours.transfer == _HLG:  # its signal is the scene's light, to which a display adds contrast
        luminance = light @ to_xyz[1]
        light *= (_HLG_PEAK_NITS * luminance ** (_HLG_SYSTEM_GAMMA - 1))[:, None]
    share_of_white = np.maximum(light @ to_bt709.T, 0) / _WHITE_NITS
    signal = _roll_off(share_of_white ** (1 / _SDR_GAMMA))
    return np.rint(255 * signal).astype(np.uint8).reshape(scaled.height, scaled.width, 3)


@cache
def _light_table(transfer: int) -> Floats:
    """For each 16-bit signal: nits in PQ, and the share of the scene's peak in HLG."""
    signal = np.minimum(np.arange(1 << 16) / _FULL_SIGNAL, 1)
    if transfer == _PQ:
        m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
        root = signal ** (1 / m2)
        light = 10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)
    else:
        a, b, c = 0.17883277, 0.28466892, 0.55991073
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return np.asarray(light, np.float32)


def _rgb_to_xyz(primaries_xy: tuple[tuple[float, float], ...]) -> Floats:
    x, y = np.array([*primaries_xy, _D65_XY]).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    primaries, white = xyz[:, :3], xyz[:, 3]
    return np.asarray(primaries * np.linalg.solve(primaries, white), np.float32)


def _roll_off(signal: NDArray[np.floating]) -> Floats:
    """Unchanged up to the knee, then ever closer to 1, so that highlights keep their order."""
    excess = np.maximum(signal - _KNEE, 0)
    room = 1 - _KNEE
    return np.asarray(np.minimum(signal, _KNEE) + room * excess / (room + excess), np.float32)
