"""How large and how long a video may be."""

from contextlib import suppress

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.sampled import Heartbeat

MAX_PIXELS = 8192 * 8192
MAX_FRAMES = 10_000_000
MAX_SECONDS = 24 * 3600

# A longer step between two frames is a clock that was reset or wrapped around, and is not playing time.
LONGEST_STEP_SECONDS = 3600


class PlayingTime:
    """The length of a stream so far, whatever its clock starts at.

    FFmpeg's libraries give only the last stamp less the first. Mending a clock that jumps is left to the ffmpeg
    command (its dts_delta_threshold), which PyAV does not include.
    """

    def __init__(self, seconds_per_tick: float) -> None:
        self._seconds_per_tick = seconds_per_tick
        self._previous_stamp: int | None = None
        self.seconds = 0.0

    def advance(self, stamp: int | None, duration: int) -> None:
        if stamp is None:
            stamp = (self._previous_stamp or 0) + duration
        if self._previous_stamp is not None:
            step = (stamp - self._previous_stamp) * self._seconds_per_tick
            self.seconds += step if abs(step) <= LONGEST_STEP_SECONDS else 0
        self._previous_stamp = stamp


def refuse_if_too_large(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"its {width}x{height} frames exceed {MAX_PIXELS:,} pixels")


def refuse_if_too_long(frames: int, seconds: float) -> None:
    if frames > MAX_FRAMES:
        raise VideoError(f"it has more than {MAX_FRAMES:,} frames")
    if seconds > MAX_SECONDS:
        raise VideoError(f"it is longer than {MAX_SECONDS / 3600:g} hours")


def declared_seconds(source: InputContainer, stream: VideoStream) -> float:
    return max((source.duration or 0) / av.time_base, float((stream.duration or 0) * (stream.time_base or 0)))


def refuse_if_header_is_right(source: InputContainer, stream: VideoStream, heartbeat: Heartbeat) -> None:
    """For a header that declares too long a video. It may be nonsense, so look whether the frames are there."""
    with suppress(av.FFmpegError):  # the scan measures a file that cannot seek
        if all(_has_frame_after(share * MAX_SECONDS, source, stream, heartbeat) for share in (0.5, 1)):
            refuse_if_too_long(0, declared_seconds(source, stream))


def _has_frame_after(seconds: float, source: InputContainer, stream: VideoStream, heartbeat: Heartbeat) -> bool:
    if not stream.time_base:
        return False
    target = (stream.start_time or 0) + int(seconds / stream.time_base)
    source.seek(target, stream=stream)
    for packet in source.demux(stream):
        heartbeat()
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None and stamp > target:
            return (stamp - target) * stream.time_base <= LONGEST_STEP_SECONDS
    return False
