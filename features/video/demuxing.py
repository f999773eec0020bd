"""Reads packets as far as a player does, and hears what FFmpeg says of a torn end."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from qtgvqa.features.video.sampled import Heartbeat

Log = list[tuple[int, str, str]]  # level, source, message

# FFmpeg gives these in its log alone. Whole files draw other complaints, such as of a missing chapter track.
_SIGNS_OF_A_TEAR = (
    "File ended prematurely",  # Matroska
    "invalid as first byte of an EBML number",  # Matroska
    "partial file",  # MP4
    "max resync size reached",  # MPEG-TS
    "Packet mismatch",  # FLV
    "CRC mismatch",  # Ogg
    "asf bad header",
    "no index at the end",  # NUT
    "Skipping invalid undecodable NALU",  # H.265
    "LZW decode failed",  # GIF
    "overread",  # MJPEG
    "Concealing bitstream errors",  # DV
)


class Packets:
    """The packets that hold anything, of the given streams or of all."""

    def __init__(self, source: InputContainer, *streams: VideoStream, heartbeat: Heartbeat) -> None:
        self._source, self._streams, self._heartbeat = source, streams, heartbeat
        self.ended_in_error = False

    def __iter__(self) -> Iterator[av.Packet]:
        container = self._source.format.name
        while True:
            try:
                yield from (packet for packet in self._source.demux(*self._streams) if packet.size)
                return
            except av.BlockingIOError:
                if container != "mpegts":  # which pauses like this after each 64 kB without a packet
                    raise
                self._heartbeat()
            except (av.InvalidDataError, av.PatchWelcomeError):
                if container != "ogg":  # which raises for an empty packet of sound too, and then goes on
                    self.ended_in_error = True
                    return


@contextmanager
def ffmpeg_log() -> Iterator[Log]:
    level = av.logging.get_level()
    skips_repeated = av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)  # or the second of two files with the same fault would seem whole
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips_repeated)


def tells_of_a_tear(log: Log) -> bool:
    return any(sign in message for _, _, message in log for sign in _SIGNS_OF_A_TEAR)


def incomplete_packets(log: Log) -> int:
    """A packet has a flag for this too, but loses it where FFmpeg regroups the bytes into frames."""
    return len({message for _, _, message in log if message.startswith("Packet corrupt")})
