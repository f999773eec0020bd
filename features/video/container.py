"""Opens a video file and lists its packets, without decoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.completeness import MATROSKA, MP4, refuse_if_cut_short, refuse_if_part_is_lost
from qtgvqa.features.video.sampled import Heartbeat

MAX_PIXELS = 8192 * 8192
MAX_FRAMES = 10_000_000

_REGULAR_CODECS = ("h264", "hevc", "vp9", "libdav1d")
# FFmpeg shows these kinds of text file as if they were video.
_TEXT_ART = {"ansi", "bintext", "idf", "xbin"}
_NO_TIMESTAMP = np.iinfo(np.int64).min


@dataclass(frozen=True)
class PacketTable:
    """The video stream's packets in file order; every array is [packets]."""

    pts: NDArray[np.int64]
    is_key: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]  # False where an edit list hides the frame
    is_one_per_frame: bool  # the packets alone tell the frame count and order


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The file and the stream that a player would pick."""
    # FFmpeg gets an open file and no protocol, so a playlist cannot make it open a URL or another file.
    with (
        path.open("rb") as file,
        av.open(file, "r", container_options={"protocol_whitelist": "none"}, metadata_errors="replace") as source,
    ):
        streams = [
            stream
            for stream in source.streams.video
            if stream.codec_context is not None
            and stream.codec_context.name not in _TEXT_ART
            and not stream.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise VideoError("it has no video stream that can be decoded")
        stream = max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))
        if stream.width * stream.height > MAX_PIXELS:
            raise VideoError(f"its {stream.width}x{stream.height} frames exceed {MAX_PIXELS:,} pixels")
        # Videos are decoded side by side, one to a core.
        stream.codec_context.thread_count = 1
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        yield source, stream


def scan_packets(path: Path, heartbeat: Heartbeat) -> PacketTable:
    rows: list[tuple[int, bool, bool, int]] = []
    is_intact, last_second, bytes_read = True, 0.0, 0
    with open_video(path) as (source, stream):
        seconds_per_tick = [float(other.time_base or 0) for other in source.streams]
        for packet in source.demux():
            if not packet.size:
                continue
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                end = (stamp + (packet.duration or 0)) * seconds_per_tick[packet.stream_index]
                last_second = max(last_second, end)
            if packet.stream_index == stream.index:
                heartbeat()
                if len(rows) == MAX_FRAMES:
                    raise VideoError(f"it has more than {MAX_FRAMES:,} frames")
                pts = _NO_TIMESTAMP if packet.pts is None else packet.pts
                passed_over = rows[-1][3] if packet.pos is None and rows else (packet.pos or 0) - bytes_read
                rows.append((pts, packet.is_keyframe, not packet.is_discard, passed_over))
                is_intact &= not (packet.is_corrupt or packet.has_sidedata("new_extradata"))
            bytes_read += packet.size
        if not rows:
            raise VideoError("it has no frames")
        stamps, is_key, is_shown, bytes_passed_over = (np.array(column) for column in zip(*rows, strict=True))
        refuse_if_cut_short(source, stream, path.stat().st_size, last_second, len(rows))
        is_stamped = stamps != _NO_TIMESTAMP
        refuse_if_part_is_lost(source, path, stamps[is_stamped], bytes_passed_over[is_stamped])
        is_regular = source.format.name in (MP4, MATROSKA) and stream.codec_context.name in _REGULAR_CODECS
    is_one_per_frame = bool(
        is_regular
        and is_intact
        and is_key[0]
        and is_shown.any()
        and stamps.min() != _NO_TIMESTAMP
        and stamps[is_shown].min() >= stamps[0]
        and len(np.unique(stamps)) == len(rows)
    )
    return PacketTable(stamps, is_key, is_shown, is_one_per_frame)
