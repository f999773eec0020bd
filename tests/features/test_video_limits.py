"""Files past a limit are refused early; `beats` holds one entry for each packet that was read."""

import struct

import pytest

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import limits
from qtgvqa.features.video.read import read_video
from support.videos import join_videos, shown_numbers, write_video

HOUR = 25 * 3600  # in stamps


def packets_read_until_refused(path, cause):
    beats = []
    with pytest.raises(VideoError, match=cause):
        read_video(path, heartbeat=lambda: beats.append(None))
    return len(beats)


def write_hours(path, hours, **arguments):
    """Six frames an hour."""
    stamps = range(0, hours * HOUR, HOUR // 6)
    return write_video(path, len(stamps), options={"g": "1"}, stamps=stamps, size=(16, 16), **arguments)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
def test_a_declared_duration_past_the_limit_is_refused_without_a_scan(tmp_path, name):
    assert packets_read_until_refused(write_hours(tmp_path / name, 25), "longer than 24 hours") < 10


def test_an_undeclared_duration_is_refused_on_reaching_the_limit(tmp_path):
    path = write_hours(tmp_path / "a.mkv", 48, piped=True)
    assert packets_read_until_refused(path, "longer than 24 hours") == 24 * 6 + 2


def test_a_stream_without_timestamps_is_measured_by_its_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 1)
    assert packets_read_until_refused(write_video(tmp_path / "a.h264", 100), "longer than") < 30


def test_a_video_within_the_limit_is_read(tmp_path):
    assert read_video(write_hours(tmp_path / "a.mkv", 24)).frame_count == 24 * 6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.ts"])
def test_a_late_start_is_not_length(tmp_path, name):
    path = write_video(tmp_path / name, 10, stamps=range(25 * HOUR, 25 * HOUR + 10))
    assert shown_numbers(read_video(path).pixels) == list(range(10))


def test_a_jump_of_the_clock_is_not_length(tmp_path):
    path = write_video(tmp_path / "a.mkv", 10, stamps=[*range(5), *range(24 * HOUR, 24 * HOUR + 5)])
    assert shown_numbers(read_video(path).pixels) == list(range(10))


@pytest.mark.parametrize(
    ("name", "marker", "offset", "nonsense"),
    [
        ("a.mp4", b"mdhd", 20, struct.pack(">I", 0x7FFFFFF0)),
        ("a.mp4", b"mvhd", 20, struct.pack(">I", 0x7FFFFFF0)),
        ("a.mkv", b"\x44\x89\x88", 3, struct.pack(">d", 1e10)),
        ("a.flv", b"duration", 9, struct.pack(">d", 1e7)),
        ("a.avi", b"strh", 40, struct.pack("<I", 50_000_000)),
    ],
    ids=["mp4-track", "mp4-movie", "mkv", "flv", "avi"],
)
def test_a_nonsense_duration_in_the_header_is_not_length(tmp_path, name, marker, offset, nonsense):
    path = write_video(tmp_path / name, 10)
    content = bytearray(path.read_bytes())
    at = content.index(marker) + offset
    content[at : at + len(nonsense)] = nonsense
    path.write_bytes(content)
    assert shown_numbers(read_video(path).pixels) == list(range(10))


@pytest.mark.parametrize(("name", "packets"), [("a.mp4", 0), ("a.ts", 6)])
def test_too_many_frames_are_refused_from_the_index_or_on_reaching_the_limit(tmp_path, monkeypatch, name, packets):
    monkeypatch.setattr(limits, "MAX_FRAMES", 5)
    assert packets_read_until_refused(write_video(tmp_path / name, 20), "more than 5 frames") == packets


def test_an_oversized_frame_is_refused_from_the_header(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W8200 H8192 F25:1 C420\nFRAME\n")
    assert packets_read_until_refused(tmp_path / "a.y4m", "8200x8192 frames exceed") == 0


@pytest.mark.parametrize(
    ("name", "codec", "part_suffix", "arguments"),
    [
        ("a.mp4", "libx264", ".h264", {"options": {"bf": "0"}}),
        ("a.webm", "libvpx-vp9", ".ivf", {}),
        ("a.avi", "mjpeg", ".mjpeg", {"pix_fmt": "yuvj420p"}),
    ],
)
def test_one_oversized_frame_midway_is_refused_not_skipped(tmp_path, monkeypatch, name, codec, part_suffix, arguments):
    monkeypatch.setattr(limits, "MAX_PIXELS", 200 * 100)
    small = write_video(tmp_path / f"small{part_suffix}", 20, codec, **arguments)
    large = write_video(tmp_path / f"large{part_suffix}", 1, codec, size=(320, 192), **arguments)
    with pytest.raises(VideoError, match="320x192 frames exceed"):
        read_video(join_videos(tmp_path / name, [small, large, small]))
