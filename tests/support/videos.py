"""Real video files in which every frame shows its own number."""

from fractions import Fraction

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
    """Extras: `stamps` gives each frame's time in 25ths of a second; `setup` may change the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx265":
        options = {"x265-params": "log-level=none:pools=none:" + (options or "")}
    with av.open(str(path), "w", container_options=muxer or {}) as output:
        stream = output.add_stream(codec, rate=25, options=options or {})
        stream.width, stream.height, stream.pix_fmt = 160, 96, pix_fmt
        extras.get("setup", lambda _: None)(stream)
        for index, stamp in zip(range(frames), extras.get("stamps", range(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(numbered_picture(first + index))
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def packet_spans(path):
    with av.open(str(path)) as source:
        return [(packet.pos, packet.size) for packet in source.demux(video=0) if packet.size]
