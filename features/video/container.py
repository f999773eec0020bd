"""Opens a video file and lists its packets, without decoding."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import completeness, limits
from qtgvqa.features.video.demuxing import Packets, ffmpeg_log, incomplete_packets, tells_of_a_tear
from qtgvqa.features.video.formats import MATROSKA, MP4, has_new_parameter_set
from qtgvqa.features.video.sampled import Heartbeat

_REGULAR_CODECS = ("h264", "hevc", "vp9", "libdav1d")
# FFmpeg shows these kinds of text file as if they were video.
_TEXT_ART = {"ansi", "bintext", "idf", "xbin"}
_DEFAULT_STREAM_BONUS_PIXELS = 5_000_000  # as the ffmpeg command weighs it
_FFMPEG_DEFAULT_RATE = 25
_NO_TIMESTAMP = np.iinfo(np.int64).min


@dataclass(frozen=True)
class PacketTable:
    """The video stream's packets in file order; every array is [packets]."""

    pts: NDArray[np.int64]
    is_key: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]  # False where an edit list hides the frame
    is_one_per_frame: bool  # the packets alone tell the frame count and order, and every key frame stands alone
    codec_name: str
    seconds_per_tick: float
    frame_rate: float  # 0 where the file tells none
    torn_packets: int  # at the end of a recording that broke off; 0 where FFmpeg reports nothing of it

    def shown_times(self) -> NDArray[np.float64]:
        """When each frame appears, if the packets are to be believed."""
        return self.times(np.sort(self.pts[self.is_shown]).tolist() or [0])

    def times(self, stamps: Sequence[int | None]) -> NDArray[np.float64]:
        """Seconds from the first frame; by the frame rate where stamps are missing or out of order."""
        ticks = np.array([_NO_TIMESTAMP if stamp is None else stamp for stamp in stamps])
        if ticks.min() != _NO_TIMESTAMP and (np.diff(ticks) > 0).all() and self.seconds_per_tick:
            return (ticks - ticks[0]) * self.seconds_per_tick
        return np.arange(len(ticks)) / (self.frame_rate or _FFMPEG_DEFAULT_RATE)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The file and the stream that the ffmpeg command would pick."""
    checked_status(path)
    with path.open("rb") as file, _open_container(file, path.suffix) as source:
        streams = [
            stream
            for stream in source.streams.video
            if stream.cctx is not None
            and stream.cctx.name not in _TEXT_ART
            and not stream.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise VideoError("it has no video stream that can be decoded")
        stream = max(streams, key=_preference)
        limits.refuse_if_too_large(stream.cctx.width, stream.cctx.height)
        # Videos are decoded side by side, one to a core.
        stream.cctx.thread_count = 1
        # Above the limit, since a frame that FFmpeg rejects leaves no size to report and looks like damage.
        stream.cctx.options = {"max_pixels": str(4 * limits.MAX_PIXELS)}
        yield source, stream


def checked_status(path: Path) -> os.stat_result:
    """Refuses anything but a regular file with content."""
    try:
        status = path.stat()
    except FileNotFoundError:
        if path.is_symlink():
            raise VideoError("it is a link to a file that does not exist") from None
        raise
    if stat.S_ISDIR(status.st_mode):
        raise VideoError("it is a directory")
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for a writer
        raise VideoError("it is a pipe, socket or device, not a regular file")
    if not status.st_size:
        raise VideoError("the file is empty")
    return status


def _open_container(file: BinaryIO, suffix: str) -> InputContainer:
    """FFmpeg gets no protocol, so a playlist opens nothing, and not the file's name, which it may take as a pattern."""

    def seek(offset: int, whence: int) -> int:
        try:
            return file.seek(offset, whence)
        except OSError:  # a nonsense offset in the file, which the demuxer can often do without
            return -1

    def open_as(name: str) -> InputContainer:
        file.seek(0)
        renamed = SimpleNamespace(name=name, read=file.read, seek=seek, tell=file.tell)
        return av.open(renamed, "r", container_options={"protocol_whitelist": "none"})

    try:
        return open_as("video")
    except av.FFmpegError:
        if not suffix[1:].isalnum():
            raise
        return open_as("video" + suffix)  # a raw stream may be too short to be recognised by its content


def _preference(stream: VideoStream) -> tuple[bool, int]:
    has_pictures = stream.cctx.pix_fmt is not None
    is_default = bool(stream.disposition & Disposition.default)
    return has_pictures, stream.cctx.width * stream.cctx.height + _DEFAULT_STREAM_BONUS_PIXELS * is_default


def scan_packets(path: Path, heartbeat: Heartbeat) -> PacketTable:
    rows: list[tuple[int, bool, bool, int, int]] = []
    is_intact, last_second, bytes_read = True, 0.0, 0
    last_media_second, last_byte, largest_packet, blank_packets = 0.0, 0, 0, 0
    position, passed_over = 0, 0
    # The log starts first, since opening a short file already reads to its end.
    with ffmpeg_log() as log, open_video(path) as (source, stream):
        limits.refuse_if_too_long(len(stream.index_entries), 0)
        if limits.declared_seconds(source, stream) > limits.MAX_SECONDS:
            with open_video(path) as to_seek_in:
                limits.refuse_if_header_is_right(*to_seek_in, heartbeat)
        codec_name = stream.cctx.name
        header = stream.cctx.extradata or b""
        is_regular = source.format.name in (MP4, MATROSKA) and codec_name in _REGULAR_CODECS
        seconds_per_tick = [float(other.time_base or 0) for other in source.streams]
        is_media = [other.type in ("video", "audio") for other in source.streams]
        clock = seconds_per_tick[stream.index], float(stream.guessed_rate or 0)
        playing_time = limits.PlayingTime(seconds_per_tick[stream.index])
        is_fragmented = completeness.is_fragmented(source, stream)
        packets = Packets(source, heartbeat=heartbeat)
        for packet in packets:
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                end = (stamp + (packet.duration or 0)) * seconds_per_tick[packet.stream_index]
                last_second = max(last_second, end)
                if is_media[packet.stream_index]:
                    last_media_second = max(last_media_second, end)
            if packet.stream_index == stream.index:
                heartbeat()
                playing_time.advance(stamp, packet.duration or 0)
                limits.refuse_if_too_long(len(rows) + 1, playing_time.seconds)
                pts = _NO_TIMESTAMP if packet.pts is None else packet.pts
                if packet.pos is not None:
                    position = packet.pos
                    passed_over = packet.pos - bytes_read
                rows.append((pts, packet.is_keyframe, not packet.is_discard, position, passed_over))
                is_intact &= not (packet.is_corrupt or packet.has_sidedata("new_extradata"))
                if is_regular and packet.is_keyframe:
                    is_regular = not has_new_parameter_set(packet, codec_name, header)
                if is_fragmented:  # its last fragment may list frames where only zeros were written
                    blank_packets = 0 if bytes(packet).strip(b"\0") else blank_packets + 1
            bytes_read += packet.size
            last_byte = max(last_byte, (packet.pos or 0) + packet.size)
            largest_packet = max(largest_packet, packet.size)
        if not rows:
            raise VideoError("it has no frames")
        stamps, is_key, is_shown, positions, bytes_passed_over = (
            np.array(column) for column in zip(*rows, strict=True)
        )
        # A tear leaves one incomplete packet in a stream. Some writers get the length of every packet wrong.
        has_torn_packet = 0 < incomplete_packets(log) <= len(source.streams)
        is_torn = has_torn_packet or packets.ended_in_error or tells_of_a_tear(log)
        # One long subtitle would hide how much of a torn file is missing.
        ending = completeness.Ending(last_media_second if is_torn else last_second, len(rows), is_torn)
        completeness.refuse_if_cut_short(source, stream, path, ending)
        if packets.ended_in_error:
            completeness.refuse_unless_error_is_at_the_end(path, last_byte, largest_packet)
        is_stamped = stamps != _NO_TIMESTAMP
        completeness.refuse_if_part_is_lost(
            source, path, stamps[is_stamped], positions[is_stamped], bytes_passed_over[is_stamped]
        )
    is_one_per_frame = bool(
        is_regular
        and is_intact
        and not blank_packets
        and is_key[0]
        and is_shown.any()
        and stamps.min() != _NO_TIMESTAMP
        and stamps[is_shown].min() >= stamps[0]
        and len(np.unique(stamps)) == len(rows)
    )
    torn_packets = max(blank_packets, int(is_torn))
    return PacketTable(stamps, is_key, is_shown, is_one_per_frame, codec_name, *clock, torn_packets)
