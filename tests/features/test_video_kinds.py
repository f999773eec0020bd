"""Ordinary files of many kinds give the right frames, from either reader and from the pool."""

import os
import shutil
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition

from qtgvqa.features.sampling import distinct_indices
from qtgvqa.features.video import decord_reader, pyav_reader
from qtgvqa.features.video.container import scan_packets
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import WHOLE_VIDEO
from support.videos import add_video_stream, join_videos, numbered_packets, shown_numbers, silence, write_video

FRAMES = 12


def encoded(codec="libx264", **arguments):
    return partial(write_video, frames=FRAMES, codec=codec, **arguments)


def with_streams(path, streams):
    """Each stream is (codec, size, disposition, the numbers it shows)."""
    with av.open(str(path), "w") as output:
        added = []
        for codec, size, disposition, numbers in streams:
            stream = add_video_stream(output, codec, size, "yuvj420p" if codec == "mjpeg" else "yuv420p")
            stream.disposition = disposition
            added.append((stream, numbers))
        output.mux([packet for stream, numbers in added for packet in numbered_packets(stream, numbers)])


def several(*streams):
    return partial(with_streams, streams=streams)


def wanted(size=(160, 96), disposition=0):
    return "libx264", size, disposition, range(FRAMES)


def other(size, disposition=0, codec="libx264", frames=2):
    return codec, size, disposition, range(500, 500 + frames)


def with_attached_cover(path):
    cover = write_video(path.with_name("cover.mjpeg"), 1, "mjpeg", first=500, pix_fmt="yuvj420p", size=(320, 192))
    with av.open(str(path), "w") as output:
        stream = add_video_stream(output)
        output.add_attachment("cover.jpg", "image/jpeg", cover.read_bytes())
        output.mux(list(numbered_packets(stream, range(FRAMES))))


def with_sound_and_subtitles(path):
    """The picture is the last stream, and the first to end."""
    text = path.with_suffix(".srt")
    text.write_text("1\n00:00:00,000 --> 00:00:03,000\nA car.\n")
    with av.open(str(path), "w") as output, av.open(str(text)) as source:
        subtitles = output.add_stream_from_template(source.streams[0])
        sound, stream = output.add_stream("aac", rate=48000, layout="mono"), add_video_stream(output)
        line = next(source.demux())
        line.stream = subtitles
        output.mux([line, *silence(sound, 2), *numbered_packets(stream, range(FRAMES))])


def with_size_change(path, codec="libx264", part_suffix=".h264", options=None):
    options = {"bf": "0"} if codec == "libx264" else options
    parts = [
        write_video(path.with_name(f"part{n}{part_suffix}"), FRAMES // 3, codec, options=options, first=n, size=size)
        for n, size in zip(range(0, FRAMES, FRAMES // 3), [(160, 96), (320, 128), (80, 48)], strict=True)
    ]
    join_videos(path, parts)


COVER = other((320, 192), Disposition.attached_pic, "mjpeg", frames=1)
KINDS = {
    "av1.mp4": encoded("libsvtav1", options={"preset": "12"}),
    "av1.webm": encoded("libsvtav1", options={"preset": "12"}),
    "prores.mov": encoded("prores_ks", pix_fmt="yuv422p10le"),
    "ffv1.mkv": encoded("ffv1"),
    "huffyuv.avi": encoded("huffyuv", pix_fmt="yuv422p"),
    "uncompressed.avi": encoded("rawvideo", pix_fmt="bgr24"),
    "pal.dv": encoded("dvvideo", size=(720, 576)),
    "h263.3gp": encoded("h263", size=(176, 144)),
    "mpeg2.mxf": encoded("mpeg2video"),
    "mpeg2.vob": encoded("mpeg2video", sound="ac3"),
    "h264.m2ts": encoded(sound="ac3"),
    "h264.avi": encoded(),
    "vp8.ogv": encoded("libvpx"),
    "raw.hevc": encoded("libx265"),
    "raw.mjpeg": encoded("mjpeg", pix_fmt="yuvj420p"),
    "raw.y4m": encoded("rawvideo"),
    "odd-size.webm": encoded("libvpx-vp9", size=(161, 97)),
    "odd-size.mp4": encoded(size=(161, 97), pix_fmt="yuv444p"),
    "cropped.mp4": encoded(size=(162, 98)),
    "bt709.mp4": encoded(options={"colorspace": "bt709"}),
    "full-range.mp4": encoded(options={"color_range": "pc"}),
    "interlaced.mp4": encoded(options={"flags": "+ildct+ilme"}),
    "wide-pixels.mp4": encoded(setup=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(4, 3))),
    "grey.mp4": encoded(pix_fmt="gray"),
    "grey.mkv": encoded("ffv1", pix_fmt="gray16le"),
    "alpha.mov": encoded("qtrle", pix_fmt="argb"),
    "alpha.webm": encoded("libvpx-vp9", pix_fmt="yuva420p"),
    "alpha.apng": encoded("apng", pix_fmt="rgba"),
    "sound.mp4": encoded(sound="aac"),
    "subtitles.mkv": with_sound_and_subtitles,
    "cover.mp4": several(COVER, wanted()),
    "cover.mkv": with_attached_cover,
    "larger-wins.ts": several(other((80, 48)), wanted()),
    "first-of-equals-wins.mp4": several(wanted(), other((160, 96))),
    "default-wins.mkv": several(other((320, 192)), wanted(disposition=Disposition.default)),
    "empty-stream-loses.mkv": several(other((320, 192), frames=0), wanted()),
    "size-change.mp4": with_size_change,
    "size-change.mkv": with_size_change,
    "size-change.ts": with_size_change,
    "size-change-h265.mp4": partial(with_size_change, codec="libx265", part_suffix=".hevc", options="bframes=0"),
    "size-change.webm": partial(with_size_change, codec="libvpx-vp9", part_suffix=".ivf"),
}
NAMES = [
    "two words.mp4",
    "frame%d.jpg",
    "frame%03d.png",
    "*.jpg",
    "12:30:00.mp4",
    "-i.mp4",
    "two\nlines.mp4",
    os.fsdecode(b"caf\xe9.mp\xe9"),
    "http:a.mp4",
    "concat:a|b.mp4",
    "pipe:0",
    "no-extension",
    "wrong.avi",
    "wrong.m3u8",
    "wrong.yuv",
    "wrong.txt",
]


def no_heartbeat():
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for name, write in KINDS.items():
        write(folder / name)
    for name in NAMES:
        shutil.copy(folder / "sound.mp4", folder / name)
    return folder


@pytest.mark.parametrize("name", [*KINDS, *NAMES], ids=ascii)
def test_the_frames_are_the_right_ones_from_either_reader(folder, monkeypatch, name):
    monkeypatch.chdir(folder)  # only a relative name can look like a URL or an option
    path = Path(name)
    packets = scan_packets(path, no_heartbeat)
    video = pyav_reader.read(path, packets, no_heartbeat)
    assert (video.frame_count, video.bad_packets) == (FRAMES, 0)
    assert shown_numbers(video.pixels) == list(range(FRAMES))
    if decord_reader.can_read(path, packets):
        np.testing.assert_array_equal(decord_reader.read(path, packets, no_heartbeat).pixels, video.pixels)


def test_the_pool_reads_them_all(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = [*KINDS, *NAMES]
    with DecoderPool([(Path(name), WHOLE_VIDEO) for name in names], workers=1) as pool:
        shown = {names[position]: shown_numbers(video.pixels) for position, video in pool}
    assert shown == {name: list(range(FRAMES)) for name in names}


@pytest.mark.parametrize("name", ["raw.hevc", "raw.mjpeg", "h264.m2ts", "mpeg2.vob", "pal.dv"])
def test_a_stream_without_a_header_is_read_under_a_wrong_name(folder, tmp_path, name):
    assert shown_numbers(read_video(shutil.copy(folder / name, tmp_path / "a%d.png")).pixels) == list(range(FRAMES))


def test_a_far_larger_stream_wins_over_the_default(tmp_path):
    large = ("mjpeg", (3840, 2160), 0, [7])
    with_streams(tmp_path / "a.mkv", [other((160, 96), Disposition.default), large])
    assert shown_numbers(read_video(tmp_path / "a.mkv").pixels) == [7]


def test_seeking_does_not_miss_a_size_change_that_is_announced_once(tmp_path):
    options = {"g": "5", "bf": "0", "sc_threshold": "0"}
    start = write_video(tmp_path / "start.h264", 5, options=options)
    rest = write_video(tmp_path / "rest.h264", 395, options=options, first=5, size=(80, 48))
    content = rest.read_bytes()
    parameter_sets = content[: content.index(b"\0\0\1\6")]  # up to the encoder's signature
    rest.write_bytes(parameter_sets + content.replace(parameter_sets, b""))
    video = read_video(join_videos(tmp_path / "a.mp4", [start, rest]))
    assert shown_numbers(video.pixels) == distinct_indices(400)
