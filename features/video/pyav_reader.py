"""Reads any stream that FFmpeg can decode."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import distinct_indices
from qtgvqa.features.video.container import PacketTable, open_video
from qtgvqa.features.video.pixels import orient, squash
from qtgvqa.features.video.sampled import Heartbeat, Pixels, SampledVideo

MAX_BAD_PACKET_SHARE = 0.1


def read(path: Path, packets: PacketTable, heartbeat: Heartbeat) -> SampledVideo:
    if packets.is_one_per_frame and (video := _read_clips_only(path, packets, heartbeat)):
        return video
    expected_count = max(int(packets.is_shown.sum()), 1)
    video = _read_whole(path, expected_count, heartbeat)
    if video.bad_packets > max(1, MAX_BAD_PACKET_SHARE * len(packets.pts)):
        raise VideoError(f"it is damaged: {video.bad_packets} of {len(packets.pts)} packets do not decode")
    if video.frame_count != expected_count:
        video = _read_whole(path, video.frame_count, heartbeat)
    return video


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def _read_clips_only(path: Path, packets: PacketTable, heartbeat: Heartbeat) -> SampledVideo | None:
    """Decode from the key frame before each clip. None if the stream does not behave as its packets say."""
    shown = np.flatnonzero(packets.is_shown)
    in_display_order = shown[np.argsort(packets.pts[shown])]
    wanted = in_display_order[distinct_indices(len(shown))]
    wanted_pts = packets.pts[wanted].tolist()
    decoder = _Decoder(path, heartbeat)
    found = [
        (frame.pts, decoder.pixels(frame))
        for frame in decoder.frames(_packets_needed(packets, wanted))
        if frame.pts in wanted_pts
    ]
    if decoder.bad_packets or [pts for pts, _ in found] != wanted_pts:
        return None
    return SampledVideo(len(shown), np.stack([pixels for _, pixels in found]))


def _packets_needed(packets: PacketTable, wanted: NDArray[np.intp]) -> NDArray[np.bool_]:
    keys = np.flatnonzero(packets.is_key)
    needed = np.zeros(wanted.max() + 1, bool)
    for position in wanted:
        # In an open GOP, a frame shown before its key frame also leans on the GOP before.
        start = keys[(keys <= position) & (packets.pts[keys] <= packets.pts[position])][-1]
        needed[start : position + 1] = True
    return needed


def _read_whole(path: Path, expected_count: int, heartbeat: Heartbeat) -> SampledVideo:
    """Decode and count every frame. The pixels are the right ones only if the count is as expected."""
    wanted = set(distinct_indices(expected_count))
    decoder = _Decoder(path, heartbeat)
    kept, count = [], 0
    for frame in decoder.frames():
        if count in wanted:
            kept.append(decoder.pixels(frame))
        count += 1
    if not count:
        raise VideoError("none of its frames can be decoded")
    return SampledVideo(count, np.array(kept), decoder.bad_packets)


class _Decoder:
    """One pass over a file."""

    def __init__(self, path: Path, heartbeat: Heartbeat) -> None:
        self._path, self._heartbeat = path, heartbeat
        self._reformatter = VideoReformatter()
        self._matrix: list[int] | None = None
        self._has_output = False
        self.bad_packets = 0

    def frames(self, needed: NDArray[np.bool_] | None = None) -> Iterator[av.VideoFrame]:
        with open_video(self._path) as (source, stream):
            codec, is_running = stream.codec_context, False
            for position, packet in enumerate(packet for packet in source.demux(stream) if packet.size):
                self._heartbeat()
                if needed is not None and position == len(needed):
                    break
                if needed is None or needed[position]:
                    is_running = True
                    yield from self._decode(codec, packet)
                elif is_running:
                    is_running = False
                    yield from self._decode(codec, None)
                    codec.flush_buffers()
            yield from self._decode(codec, None)

    def pixels(self, frame: av.VideoFrame) -> Pixels:
        rgb = self._reformatter.reformat(frame, format="rgb24", interpolation="BICUBIC", threads=1)
        picture = np.asarray(rgb.to_ndarray(), np.uint8)
        return squash(picture if self._matrix is None else orient(picture, self._matrix))

    def _decode(self, codec: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            self.bad_packets += 1
            return []
        self.bad_packets += sum(frame.is_corrupt for frame in frames)
        if frames and not self._has_output:
            # Once only: PyAV ties a frame to its side data, so it lingers until the garbage collector runs.
            self._matrix, self._has_output = display_matrix(frames[0]), True
        return frames
