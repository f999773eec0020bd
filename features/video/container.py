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
from qtgvqa.features.video.sampled import Heartbeat

MAX_PIXELS = 8192 * 8192
MAX_FRAMES = 10_000_000

MP4, MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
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
    rows: list[tuple[int, bool, bool]] = []
    is_intact, last_second = True, 0.0
    with open_video(path) as (source, stream):
        for packet in source.demux():
            heartbeat()
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                last_second = max(last_second, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index or not packet.size:
                continue
            if len(rows) == MAX_FRAMES:
                raise VideoError(f"it has more than {MAX_FRAMES:,} frames")
            pts = _NO_TIMESTAMP if packet.pts is None else packet.pts
            rows.append((pts, packet.is_keyframe, not packet.is_discard))
            is_intact &= not (packet.is_corrupt or packet.has_sidedata("new_extradata"))
        if not rows:
            raise VideoError("it has no frames")
        _refuse_if_cut_short(source, stream, path.stat().st_size, last_second)
        is_regular = source.format.name in (MP4, MATROSKA) and stream.codec_context.name in (
            "h264",
            "hevc",
            "vp9",
            "libdav1d",
        )
    pts_column, is_key, is_shown = (np.array(column) for column in zip(*rows, strict=True))
    is_one_per_frame = bool(
        is_regular
        and is_intact
        and is_key[0]
        and is_shown.any()
        and pts_column.min() != _NO_TIMESTAMP
        and pts_column[is_shown].min() >= pts_column[0]
        and len(np.unique(pts_column)) == len(rows)
    )
    return PacketTable(pts_column, is_key, is_shown, is_one_per_frame)


def _refuse_if_cut_short(source: InputContainer, stream: VideoStream, size: int, last_second: float) -> None:
    """Half a download decodes without complaint, and would be sampled as if it were the whole video."""
    if source.format.name == MP4:
        if any(entry.pos + entry.size > size for entry in stream.index_entries):
            raise VideoError("it is cut short: its index points past the end of the file")
        return
    if source.format.name == "avi" and stream.time_base:
        # FFmpeg scales an AVI's duration down to the bytes present, but leaves the header's count alone.
        declared = float(stream.frames * stream.time_base)
    else:
        declared = (source.duration or 0) / av.time_base
    if declared - last_second > max(0.5, 0.02 * declared):
        raise VideoError(f"it is cut short: it ends at {last_second:.1f} s of {declared:.1f} s")
