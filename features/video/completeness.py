"""Half a download decodes without complaint, and would be sampled as if it were the whole video."""

from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import limits
from qtgvqa.features.video.endings import stops_early
from qtgvqa.features.video.formats import MATROSKA, MP4


def refuse_if_cut_short(source: InputContainer, stream: VideoStream, path: Path, end: float, packets: int) -> None:
    """`end` is the second at which the last packet of any stream ends."""
    if source.format.name == MP4:
        size = path.stat().st_size
        if any(entry.pos + entry.size > size for other in source.streams for entry in other.index_entries):
            raise VideoError("it is cut short: its index points past the end of the file")
    _refuse_if_shorter_than_declared(source, stream, end, packets)
    if stops_early(path, source.format.name):
        raise VideoError("it is cut short: the end of its container is missing")


def _refuse_if_shorter_than_declared(source: InputContainer, stream: VideoStream, end: float, packets: int) -> None:
    container, start = source.format.name, (source.start_time or 0) / av.time_base
    if container == "avi" and stream.time_base:
        # FFmpeg scales an AVI's duration down to the bytes present, but leaves the header's count alone.
        declared = float(stream.frames * stream.time_base)
    elif container in (MATROSKA, "flv") and not _is_duration_guessed(source):
        declared = (source.duration or 0) / av.time_base
    else:
        return
    if declared - start > limits.MAX_SECONDS:  # a placeholder, as in an AVI written to a pipe
        return
    tolerance = max(
        0.5, 0.02 * declared, 1.5 * (end - start) / max(packets - 1, 1)
    )  # the last frame may have no length
    if container == "flv" and abs(declared - end) > tolerance:
        end -= start  # some writers count from the first packet
    if declared - end > tolerance:
        raise VideoError(f"it is cut short: it ends at {end:.1f} s of {declared:.1f} s")


def _is_duration_guessed(source: InputContainer) -> bool:
    """Where the header has none, FFmpeg guesses from bit rates. Only then do these containers' streams all have one."""
    return all(stream.duration is not None for stream in source.streams)


def refuse_if_part_is_lost(source: InputContainer, path: Path, stamps: NDArray, bytes_passed_over: NDArray) -> None:
    """These demuxers skip a damaged stretch in silence. It leaves a hole in the bytes and the timestamps at once."""
    if source.format.name not in (MATROSKA, "mpegts", "flv", "ogg") or len(stamps) < 3:
        return
    holes, size = np.diff(bytes_passed_over), path.stat().st_size
    at = holes.argmax()
    pause = stamps[at + 1 : at + 3].max() - stamps[: at + 1].max()  # in Ogg, the stamps jump one packet late
    if holes[at] < max(4096, 0.05 * size) or pause <= 8 * np.median(np.diff(np.sort(stamps))):
        return
    if _padding_bytes(path) < holes[at] / 2:
        raise VideoError(f"it is damaged: a stretch of {holes[at] / size:.0%} of the file cannot be read")


def _padding_bytes(path: Path) -> int:
    """MPEG-TS at a constant bit rate fills a pause with null packets of 188 bytes."""
    with path.open("rb") as file:
        return 188 * sum(chunk.count(b"\x47\x1f\xff") for chunk in iter(lambda: file.read(1 << 24), b""))
