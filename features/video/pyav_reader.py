"""Reads any stream that FFmpeg can decode."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import Sampling
from qtgvqa.features.video.container import PacketTable, open_video
from qtgvqa.features.video.demuxing import Packets, ffmpeg_log, tells_of_a_tear
from qtgvqa.features.video.hdr import Colours, frame_colours, sdr_picture
from qtgvqa.features.video.limits import refuse_if_too_large
from qtgvqa.features.video.pixels import orient, resized
from qtgvqa.features.video.sampled import WHOLE_VIDEO, Heartbeat, Pixels, SampledVideo, Selection

MAX_BAD_PACKET_SHARE = 0.1


def read(path: Path, packets: PacketTable, heartbeat: Heartbeat, selection: Selection = WHOLE_VIDEO) -> SampledVideo:
    with suppress(av.FFmpegError):  # a file that cannot seek may still play
        if packets.is_one_per_frame and (video := _read_clips_only(path, packets, heartbeat, selection)):
            return replace(video, bad_packets=packets.torn_packets)
    expected = range(1)
    with suppress(VideoError):  # only decoding tells where the video ends
        expected = selection.span(packets.shown_times())
    video, stamps = _read_whole(path, expected, heartbeat, selection)
    if video.bad_packets - packets.torn_packets > max(1, MAX_BAD_PACKET_SHARE * len(packets.pts)):
        raise VideoError(f"it is damaged: {video.bad_packets} of {len(packets.pts)} packets do not decode")
    if (span := selection.span(packets.times(stamps))) != expected:
        video, _ = _read_whole(path, span, heartbeat, selection)
    bad_packets = max(video.bad_packets, packets.torn_packets)  # the decoder may have met the same tear
    if packets.codec_name == "hevc":  # its decoder drops a damaged frame without an error
        bad_packets = max(bad_packets, _decodable_count(packets) - len(stamps))
    return replace(video, bad_packets=bad_packets)


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def _decodable_count(packets: PacketTable) -> int:
    """A recording may start amid a GOP; the frames that come or are shown before its first key frame are no damage."""
    first_key = packets.is_key.argmax()
    return int((packets.is_shown & (packets.pts >= packets.pts[first_key]))[first_key:].sum())


def _read_clips_only(
    path: Path, packets: PacketTable, heartbeat: Heartbeat, selection: Selection
) -> SampledVideo | None:
    """Decode from the key frame before each clip. None if the stream does not behave as its packets say."""
    shown = np.flatnonzero(packets.is_shown)
    span = selection.span(packets.shown_times())
    wanted = shown[np.argsort(packets.pts[shown])][selection.wanted(span)]
    wanted_pts = packets.pts[wanted].tolist()
    found: list[tuple[int | None, Pixels]] = []
    with open_video(path) as (source, stream):
        decoder = _Decoder(stream.cctx, selection.sampling)
        can_skip = _can_skip_frames(stream.cctx)
        stream_packets = _packets(source, stream, heartbeat)
        for start, end in _stretches(packets, wanted):
            expected = packets.pts[start:end].tolist()
            if start:
                source.seek(expected[0], stream=stream)
                stream_packets = dropwhile(partial(_differs, expected[0]), _packets(source, stream, heartbeat))
            for pts in [*expected, None]:  # None drains the decoder
                packet = None if pts is None else next(stream_packets, None)
                if packet is not None and packet.pts != pts:
                    return None
                if can_skip:
                    stream.cctx.skip_frame = "DEFAULT" if pts in wanted_pts else "NONREF"
                found += [(f.pts, decoder.pixels(f)) for f in decoder.decode(packet) if f.pts in wanted_pts]
            stream.cctx.flush_buffers()
    if decoder.bad_packets or [pts for pts, _ in found] != wanted_pts:
        return None
    return SampledVideo(span, selection.sampling, np.stack([pixels for _, pixels in found]))


def _differs(pts: int, packet: av.Packet) -> bool:
    return packet.pts != pts


def _stretches(packets: PacketTable, wanted: NDArray[np.intp]) -> list[list[int]]:
    """The start and end of each run of packets that must be decoded."""
    keys = np.flatnonzero(packets.is_key)
    needed = np.zeros(len(packets.pts), bool)
    for position in wanted:
        # In an open GOP, a frame shown before its key frame also leans on the GOP before.
        start = keys[(keys <= position) & (packets.pts[keys] <= packets.pts[position])][-1]
        needed[start : position + 1] = True
    return np.flatnonzero(np.diff(needed, prepend=False, append=False)).reshape(-1, 2).tolist()


def _can_skip_frames(codec: av.VideoCodecContext) -> bool:
    """Whether no frame leans on those marked as non-reference. In H.265, a higher temporal layer may."""
    if codec.name == "hevc":
        header = codec.extradata or b""
        return len(header) > 21 and header[0] == 1 and header[21] >> 3 & 0b111 == 1  # hvcC's numTemporalLayers
    return codec.name == "h264"


def _read_whole(
    path: Path, span: range, heartbeat: Heartbeat, selection: Selection
) -> tuple[SampledVideo, list[int | None]]:
    """Decode every frame, and give its stamp. The video is the right one only if those lead to the same span."""
    wanted = set(selection.wanted(span))
    kept = []
    stamps = list[int | None]()
    with open_video(path) as (source, stream), ffmpeg_log() as log:
        decoder = _Decoder(stream.cctx, selection.sampling)
        for packet in chain(_packets(source, stream, heartbeat), [None]):
            if packet is not None:
                log.clear()  # only what is said of the last packet counts
            for frame in decoder.decode(packet):
                if len(stamps) in wanted:
                    kept.append(decoder.pixels(frame))
                stamps.append(frame.pts)
        if not stamps:
            raise VideoError("none of its frames can be decoded")
    bad_packets = max(decoder.bad_packets, int(tells_of_a_tear(log)))
    return SampledVideo(span, selection.sampling, np.array(kept), bad_packets), stamps


def _packets(source: InputContainer, stream: VideoStream, heartbeat: Heartbeat) -> Iterator[av.Packet]:
    for packet in Packets(source, stream, heartbeat=heartbeat):
        heartbeat()
        yield packet


class _Decoder:
    """Packets to frames and frames to pixels, counting the damage on the way."""

    def __init__(self, codec: av.VideoCodecContext, sampling: Sampling) -> None:
        self._codec, self._sampling = codec, sampling
        self._reformatter = VideoReformatter()
        self._header_colours = Colours.of(codec)
        self._matrix: list[int] | None = None
        self._has_output = False
        self.bad_packets = 0

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            self.bad_packets += 1
            frames = []
        refuse_if_too_large(self._codec.width, self._codec.height)
        self.bad_packets += sum(frame.is_corrupt for frame in frames)
        if frames and not self._has_output:
            # Once only: PyAV ties a frame to its side data, so it lingers until the garbage collector runs.
            self._matrix = display_matrix(frames[0])
            self._has_output = True
        return frames

    def pixels(self, frame: av.VideoFrame) -> Pixels:
        try:
            picture = self._picture(frame)
        except av.FFmpegError as error:
            raise VideoError(f"its colours cannot be converted to RGB ({error.strerror})") from error
        return resized(picture if self._matrix is None else orient(picture, self._matrix), self._sampling)

    def _picture(self, frame: av.VideoFrame) -> Pixels:
        colours = frame_colours(frame, self._header_colours)
        if colours.is_hdr:
            return sdr_picture(frame, colours, self._reformatter, self._working_size(frame))
        rgb = self._reformatter.reformat(frame, format="rgb24", interpolation="BICUBIC", threads=1)
        return np.asarray(rgb.to_ndarray(), np.uint8)

    def _working_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """Converting HDR is slow, so it is done at twice the final size, which loses no detail that is kept."""
        side = 2 * self._sampling.image_size
        if self._sampling.resize == "crop":
            scale = min(1, side / min(frame.width, frame.height))
            return round(scale * frame.width), round(scale * frame.height)
        return min(frame.width, side), min(frame.height, side)
