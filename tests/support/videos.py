"""Real video files in which every frame shows its own number."""

import os
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np

BITS = 10


def numbered_picture(number, width=160, height=96):
    """The upper half is the number in binary bars; the lower half is red on the left and blue on the right."""
    picture = np.zeros((height, width, 3), np.uint8)
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    picture[: height // 2] = 255 * bits[:, None]
    picture[height // 2 :, : width // 2, 0] = 200
    picture[height // 2 :, width // 2 :, 2] = 200
    return picture


def shown_numbers(pixels):
    """The numbers in upright frames [n, 3, 224, 224]."""
    centres = ((np.arange(BITS) + 0.5) * 224 / BITS).astype(int)
    return ((pixels[:, 1, 50, centres] > 127) << np.arange(BITS)).sum(1).tolist()


def write_video(path, frames, codec="libx264", *, first=0, options=None, muxer=None, pix_fmt="yuv420p", **extras):
    """Extras: `stamps` gives each frame's time in 25ths of a second; `setup` may change the stream.

    `size` is (width, height), `sound` an audio codec, and `piped` keeps the muxer from going back to the header.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx265":
        options = {"x265-params": "log-level=none:pools=none:" + (options or "")}
    with path.open("wb") as file:
        target = SimpleNamespace(name=str(path), write=file.write) if extras.get("piped") else file.name
        with av.open(target, "w", container_options=muxer or {}) as output:
            stream = add_video_stream(output, codec, extras.get("size", (160, 96)), pix_fmt, options)
            extras.get("setup", lambda _: None)(stream)
            if "sound" in extras:
                output.mux(silence(output.add_stream(extras["sound"], rate=48000, layout="mono"), frames / 25))
            for packet in numbered_packets(stream, range(first, first + frames), extras.get("stamps")):
                output.mux(packet)
    return path


def add_video_stream(output, codec="libx264", size=(160, 96), pix_fmt="yuv420p", options=None):
    stream = output.add_stream(codec, rate=25, options=options or {})
    stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *size, pix_fmt
    return stream


def numbered_packets(stream, numbers, stamps=None):
    for number, stamp in zip(numbers, range(len(numbers)) if stamps is None else stamps, strict=True):
        frame = av.VideoFrame.from_ndarray(numbered_picture(number, stream.cctx.width, stream.cctx.height))
        frame.pts, frame.time_base = stamp, Fraction(1, 25)
        yield from stream.encode(frame)
    yield from stream.encode()
    if stream.cctx.codec.name == "libsvtav1" and hasattr(os, "sched_setscheduler"):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))  # for root, it makes this thread a real-time one


def silence(stream, seconds):
    frame = av.AudioFrame.from_ndarray(
        np.zeros((stream.cctx.channels, int(48000 * seconds)), np.float32), "fltp", stream.cctx.layout
    )
    frame.sample_rate, frame.pts = 48000, 0
    return stream.encode(frame) + stream.encode()


def join_videos(path, parts):
    """Copy the packets of several files into one stream, whose header describes only the first."""
    with av.open(str(path), "w") as output, av.open(str(parts[0])) as template:
        stream, count = output.add_stream_from_template(template.streams.video[0]), 0
        for part in parts:
            with av.open(str(part)) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.stream, packet.time_base = stream, Fraction(1, 25)
                        packet.pts, packet.dts, packet.duration = count, count, 1
                        output.mux(packet)
                        count += 1
    return path


def packet_spans(path):
    with av.open(str(path)) as source:
        return [(packet.pos, packet.size) for packet in source.demux(video=0) if packet.size]
