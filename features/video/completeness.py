"""Half a download decodes without complaint, and would be sampled as if it were the whole video."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import limits
from qtgvqa.features.video.formats import MATROSKA, MP4

_MAX_LOST_SHARE = 0.05
_CHUNK_BYTES = 1 << 24


@dataclass(frozen=True)
class Ending:
    """Where the packets stop."""

    second: float
    video_packets: int
    is_torn: bool  # FFmpeg reported that the file breaks off


def is_fragmented(source: InputContainer, stream: VideoStream) -> bool:
    """An ordinary MP4's header counts every frame. A fragmented one's counts the first fragment's at most."""
    return source.format.name == MP4 and len(stream.index_entries) > stream.frames


def refuse_if_cut_short(source: InputContainer, stream: VideoStream, path: Path, ending: Ending) -> None:
    """For a file that holds clearly less than it declares. One that declares no length passes."""
    end = ending.second
    if source.format.name == "apng":
        _refuse_if_apng_frames_are_missing(stream, ending.video_packets)
    if is_fragmented(source, stream):
        # Each fragment adds itself to the duration, so only what is declared beyond the last one counts as missing.
        end = max(end, float(stream.index_entries[-1].timestamp * (stream.time_base or 0)))
    elif source.format.name == MP4:
        size = path.stat().st_size
        if any(entry.pos + entry.size > size for other in source.streams for entry in other.index_entries):
            raise VideoError("it is cut short: its index points past the end of the file")

    declared = _declared_end(source, stream, path)
    start = (source.start_time or 0) / av.time_base
    if declared - start > limits.MAX_SECONDS:  # a placeholder, as in an AVI written to a pipe
        return
    frame_seconds = (end - start) / max(ending.video_packets - 1, 1)
    tolerance = max(np.clip(0.1 * declared, 0.2, 0.5), 1.5 * frame_seconds)  # the last frame may have no length
    if not ending.is_torn:
        tolerance = max(tolerance, 0.02 * declared)  # some writers only estimate the length
    if source.format.name == "flv" and abs(declared - end) > tolerance:
        end -= start  # some writers count from the first packet
    if declared - end > tolerance:
        raise VideoError(f"it is cut short: it ends at {end:.1f} s of {declared:.1f} s")


def _refuse_if_apng_frames_are_missing(stream: VideoStream, frames: int) -> None:
    """FFmpeg passes the declared number on only within the codec's header."""
    _, _, animation_control = (stream.cctx.extradata or b"").partition(b"acTL")
    declared = int.from_bytes(animation_control[:4])
    if frames < declared <= limits.MAX_FRAMES:  # more is a placeholder
        raise VideoError(f"it is cut short: it has {frames} frames of {declared}")


def _declared_end(source: InputContainer, stream: VideoStream, path: Path) -> float:
    """In seconds; 0 where the file declares none. FFmpeg's duration is often measured or guessed instead."""
    container = source.format.name
    seconds_per_tick = float(stream.time_base or 0)
    if container in ("avi", "ivf"):
        # FFmpeg scales an AVI's duration down to the bytes present, but leaves the header's count alone.
        return stream.frames * seconds_per_tick
    if container in (MATROSKA, "flv") and not _is_duration_guessed(source):
        return (source.duration or 0) / av.time_base
    if container in ("asf", "mxf"):
        return _seconds_in_header(path, container)
    if is_fragmented(source, stream):
        return (stream.duration or 0) * seconds_per_tick
    return 0


def _is_duration_guessed(source: InputContainer) -> bool:
    """Where the header has none, FFmpeg guesses from bit rates. Only then do these containers' streams all have one."""
    return all(stream.duration is not None for stream in source.streams)


def _seconds_in_header(path: Path, container: str) -> float:
    """Read as from a pipe: FFmpeg drops a duration that does not fit the file's size, or guesses one from that size."""
    with path.open("rb") as file:
        pipe = SimpleNamespace(name="video", read=file.read)
        try:
            with av.open(pipe, "r", container, container_options={"protocol_whitelist": "none"}) as source:
                return max((float((s.duration or 0) * (s.time_base or 0)) for s in source.streams.video), default=0)
        except av.FFmpegError:  # an MXF may describe its streams in the footer alone
            return 0


def refuse_unless_error_is_at_the_end(path: Path, position: int, largest_packet: int) -> None:
    """For a demuxer that gave up after `position`. A torn end leaves no more than part of a packet, and zeros."""
    with path.open("rb") as file:
        file.seek(position)
        unread = sum(len(chunk) - chunk.count(0) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""))
    if unread > max(2 * largest_packet, _MAX_LOST_SHARE * position):
        raise VideoError(f"it is damaged: its last {unread:,} bytes cannot be read")


def refuse_if_part_is_lost(
    source: InputContainer, path: Path, stamps: NDArray, positions: NDArray, bytes_passed_over: NDArray
) -> None:
    """These demuxers skip a damaged stretch in silence. It leaves a hole in the bytes and the timestamps at once."""
    if source.format.name not in (MATROSKA, "mpegts", "flv", "ogg") or len(stamps) < 3:
        return
    holes = np.diff(bytes_passed_over)
    size = path.stat().st_size
    at = holes.argmax()
    pause = stamps[at + 1 : at + 3].max() - stamps[: at + 1].max()  # in Ogg, the stamps jump one packet late
    if holes[at] < max(4096, _MAX_LOST_SHARE * size) or pause <= 8 * np.median(np.diff(np.sort(stamps))):
        return
    if _padding_bytes(path, positions[at], positions[at + 1]) < holes[at] / 2:
        raise VideoError(f"it is damaged: a stretch of {holes[at] / size:.0%} of the file cannot be read")


def _padding_bytes(path: Path, start: int, end: int) -> int:
    """MPEG-TS at a constant bit rate fills a pause with null packets of 188 bytes."""
    with path.open("rb") as file:
        file.seek(start)
        chunks = (file.read(min(_CHUNK_BYTES, end - position)) for position in range(start, end, _CHUNK_BYTES))
        return 188 * sum(chunk.count(b"\x47\x1f\xff") for chunk in chunks)
