"""Reads plain MP4 streams with decord, which miscounts or misplaces the frames of many others."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import distinct_indices
from qtgvqa.features.video.completeness import MP4
from qtgvqa.features.video.container import PacketTable, open_video
from qtgvqa.features.video.pixels import squash
from qtgvqa.features.video.pyav_reader import display_matrix
from qtgvqa.features.video.sampled import Heartbeat, SampledVideo

_MAX_PIXELS = 1920 * 1088  # decord queues whole decoded frames
_MAX_FRAMES = 160  # in longer videos PyAV is quicker, since it can skip frames that no clip needs
_BT709_UNSPECIFIED_BT601 = (1, 2, 5, 6)


def can_read(path: Path, packets: PacketTable) -> bool:
    if not (find_spec("decord") and packets.is_one_per_frame and packets.is_shown.all()):
        return False
    if len(packets.pts) > _MAX_FRAMES:
        return False
    has_constant_rate = len(np.unique(np.diff(np.sort(packets.pts)))) == 1
    latest_key_pts = packets.pts[packets.is_key][np.cumsum(packets.is_key) - 1]
    has_closed_gops = (packets.pts >= latest_key_pts).all()
    if not (has_constant_rate and has_closed_gops):
        return False
    with open_video(path) as (source, stream):
        codec = stream.codec_context
        if not (
            source.format.name == MP4
            and len(source.streams.video) == 1
            and codec.name in ("h264", "hevc")
            and codec.pix_fmt == "yuv420p"
            and codec.colorspace in _BT709_UNSPECIFIED_BT601
            and codec.width * codec.height <= _MAX_PIXELS
        ):
            return False
        first = codec.decode(next(source.demux(stream))) + codec.decode(None)
        return bool(first) and not first[0].interlaced_frame and display_matrix(first[0]) is None


def read(path: Path, packets: PacketTable, heartbeat: Heartbeat) -> SampledVideo:
    import decord

    # An absolute path cannot be mistaken for a URL. Without fault_tol, decord repeats a frame it cannot decode.
    reader = decord.VideoReader(str(path.absolute()), num_threads=1, fault_tol=0)
    if len(reader) != len(packets.pts):
        raise VideoError(f"decord counts {len(reader)} frames of {len(packets.pts)}")
    kept = []
    for index in distinct_indices(len(reader)):
        heartbeat()
        kept.append(squash(reader[index].asnumpy()))
    return SampledVideo(len(reader), np.stack(kept))
