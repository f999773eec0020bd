"""Reads plain H.264 in MP4 with decord, which miscounts or misplaces the frames of many other streams."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.container import PacketTable, open_video
from qtgvqa.features.video.formats import MP4
from qtgvqa.features.video.hdr import Colours, frame_colours
from qtgvqa.features.video.pixels import resized
from qtgvqa.features.video.pyav_reader import display_matrix
from qtgvqa.features.video.sampled import WHOLE_VIDEO, Heartbeat, SampledVideo, Selection

CANNOT_RUN = (ImportError, OSError, RuntimeError)  # without its library, or without a temporary file
_MAX_PIXELS = 1920 * 1088  # decord queues whole decoded frames
_FRAMES_PER_SAMPLED_FRAME = 1.25
_BT709_UNSPECIFIED_BT601 = (1, 2, 5, 6)


def is_quicker(packets: PacketTable, selection: Selection) -> bool:
    """Only if most frames are needed, since PyAV can skip the others."""
    sampled = selection.sampling.clips * selection.sampling.frames_per_clip
    return len(packets.pts) <= _FRAMES_PER_SAMPLED_FRAME * sampled


def can_read(path: Path, packets: PacketTable) -> bool:
    if not (find_spec("decord") and packets.is_one_per_frame and packets.is_shown.all()):
        return False
    if packets.torn_packets:  # only PyAV's reader counts damage
        return False
    # Damage in H.265 often raises no complaint, and then the two readers make different pictures of it.
    if packets.codec_name != "h264":
        return False
    has_constant_rate = len(np.unique(np.diff(np.sort(packets.pts)))) == 1
    latest_key_pts = packets.pts[packets.is_key][np.cumsum(packets.is_key) - 1]
    has_closed_gops = (packets.pts >= latest_key_pts).all()
    if not (has_constant_rate and has_closed_gops):
        return False
    with open_video(path) as (source, stream):
        codec = stream.cctx
        header = Colours.of(stream.cctx)
        if not (
            source.format.name == MP4
            and len(source.streams.video) == 1
            and codec.pix_fmt == "yuv420p"
            and codec.colorspace in _BT709_UNSPECIFIED_BT601
            and codec.width * codec.height <= _MAX_PIXELS
        ):
            return False
        first = codec.decode(next(source.demux(stream))) + codec.decode(None)
        if not first or frame_colours(first[0], header).is_hdr:
            return False
        return not first[0].interlaced_frame and display_matrix(first[0]) is None


def read(path: Path, packets: PacketTable, heartbeat: Heartbeat, selection: Selection = WHOLE_VIDEO) -> SampledVideo:
    """Raises VideoError on any sign of damage, which only PyAV can count."""
    import decord

    span = selection.span(packets.shown_times())
    decord.logging.set_level(decord.logging.INFO)  # the level at which FFmpeg reports concealment
    failures = decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError  # the last if it cannot open the file
    with path.open("rb") as file, _refusing_complaints(failures):
        # The name could be taken as a URL or a pattern. Without fault_tol, decord repeats a frame it cannot decode.
        reader = decord.VideoReader(f"/dev/fd/{file.fileno()}", num_threads=1, fault_tol=0)
        try:
            if len(reader) != len(packets.pts):
                raise VideoError(f"decord counts {len(reader)} frames of {len(packets.pts)}")
            kept = []
            for index in selection.wanted(span):
                heartbeat()
                kept.append(resized(reader[index].asnumpy(), selection.sampling))
        finally:
            del reader  # stops the thread that decodes ahead, while its complaints are still caught
    return SampledVideo(span, selection.sampling, np.stack(kept))


@contextmanager
def _refusing_complaints(failures: tuple[type[Exception], ...]) -> Iterator[None]:
    """decord's FFmpeg conceals damage, and says so on standard error only."""
    with TemporaryFile() as log:
        standard_error = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        except failures as error:
            raise VideoError(f"decord fails: {error}") from error
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        log.seek(0)
        if complaint := log.readline():
            raise VideoError(f"decord reports: {complaint.decode(errors='replace').strip()}")
