"""Generated video files with the encoders' usual structure: B-frames, and a key frame every 250."""

from pathlib import Path

import av
import numpy as np
from PIL import Image

_RATE = 25
_CODECS = {"h264": ("libx264", {}), "h265": ("libx265", {"x265-params": "log-level=none"})}


def generated_video(folder: Path, height: int, codec: str, seconds: float) -> Path:
    """A camera pans over a texture with detail at every scale, while patches of it drive across."""
    path = folder / f"{height}p-{codec}-{seconds:g}s.mp4"
    if path.exists():
        return path
    rng, width, frames = np.random.default_rng(height), height * 16 // 9, round(seconds * _RATE)
    texture = np.zeros((2 * height, 2 * width, 3))
    for cell in (200, 50, 12, 3):
        noise = rng.integers(256, size=(2 * height // cell + 2, 2 * width // cell + 2, 3), dtype=np.uint8)
        texture += cell**0.5 * np.asarray(Image.fromarray(noise).resize((2 * width, 2 * height)))
    scene, side = (255 * texture / texture.max()).astype(np.uint8), height // 5
    unfinished = path.with_name(f".{path.name}")
    with av.open(str(unfinished), "w") as output:
        name, options = _CODECS[codec]
        stream = output.add_stream(name, rate=_RATE, options=options | {"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = width, height, "yuv420p"
        for index in range(frames):
            top, left = (int(size / 2 * (1 + np.sin(index / pace))) for size, pace in ((height, 170), (width, 110)))
            picture = scene[top : top + height, left : left + width].copy()
            for lane in range(4):
                at = index * (3 + 2 * lane) * height // 360 % (width - side)
                picture[lane * side : (lane + 1) * side, at : at + side] = scene[:side, lane * side : (lane + 1) * side]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        output.mux(stream.encode())
    return unfinished.replace(path)


def repeated_video(source: Path, times: int, path: Path) -> Path:
    """A long file without the time that encoding one takes."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(".unfinished.mp4")
    with av.open(str(unfinished), "w") as output:
        for repeat in range(times):
            with av.open(str(source)) as original:
                stream = original.streams.video[0]
                if not repeat:
                    copy = output.add_stream_from_template(stream)
                shift = repeat * (stream.duration or 0)
                for packet in original.demux(stream):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        output.mux(packet)
    return unfinished.replace(path)
