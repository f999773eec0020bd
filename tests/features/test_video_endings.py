"""A file cut short is refused wherever it gives evidence, and the same file is read when whole."""

import pytest

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.read import read_video
from support.videos import packet_spans, shown_numbers, write_video

FRAMES = 20
FRAGMENTS = {"options": {"g": "5"}, "muxer": {"movflags": "frag_keyframe+empty_moov"}}
KINDS = {
    "a.ts": {"sound": "aac"},
    "a.m2ts": {},
    "a.mpg": {"codec": "mpeg1video", "sound": "mp2"},
    "a.vob": {"codec": "mpeg2video"},
    "a.ogv": {"codec": "libvpx", "muxer": {"page_duration": "100000"}},
    "a.wmv": {"codec": "wmv2", "options": {"g": "1"}},
    "a.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "a.apng": {"codec": "apng", "pix_fmt": "rgb24"},
    "a.mxf": {"codec": "mpeg2video"},
    "a.mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.dv": {"codec": "dvvideo", "size": (720, 576)},
    "a.mkv": {},
    "a.avi": {"codec": "mpeg4"},
    "piped.mkv": {"piped": True, "sound": "ac3"},
    "piped.avi": {"codec": "mpeg4", "piped": True, "sound": "mp2"},
    "piped.flv": {"piped": True},
    "piped.wmv": {"codec": "wmv2", "options": {"g": "1"}, "piped": True},
    "fragmented.mp4": FRAGMENTS,
    "indexed-fragments.mp4": FRAGMENTS | {"muxer": {"movflags": "dash+global_sidx"}},
}


def write(folder, name):
    return write_video(folder / name, FRAMES, **KINDS[name])


def assert_refused(path, length):
    cut = path.with_stem("cut")
    cut.write_bytes(path.read_bytes()[:length])
    with pytest.raises(VideoError, match="cut short"):
        read_video(cut)


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_within_a_packet_is_refused(tmp_path, name):
    path = write(tmp_path, name)
    assert shown_numbers(read_video(path).pixels) == list(range(FRAMES))
    positions = sorted({position for position, _ in packet_spans(path) if position is not None})
    for position in (positions[len(positions) // 2], positions[-1]):
        assert_refused(path, position + 9)


@pytest.mark.parametrize("name", ["a.ogv", "a.wmv", "a.gif", "a.mxf", "a.mkv", "a.avi"])
def test_a_cut_just_before_the_last_packet_is_refused(tmp_path, name):
    path = write(tmp_path, name)
    assert_refused(path, packet_spans(path)[-1][0])


@pytest.mark.parametrize(("name", "past_its_start"), [("fragmented.mp4", 12), ("indexed-fragments.mp4", 0)])
def test_a_cut_at_the_last_fragment_is_refused(tmp_path, name, past_its_start):
    path = write(tmp_path, name)
    assert_refused(path, path.read_bytes().rindex(b"moof") - 4 + past_its_start)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.m2v", "mpeg2video")])
def test_a_raw_stream_whose_last_frame_is_incomplete_is_refused(tmp_path, name, codec):
    path = write_video(tmp_path / name, FRAMES, codec, options={"g": "1"})
    assert_refused(path, path.stat().st_size - 60)


@pytest.mark.parametrize("padding", [bytes(1000), b"TAG written by another tool"], ids=["zeros", "text"])
@pytest.mark.parametrize("name", ["a.ts", "a.mpg", "a.ogv", "a.wmv", "a.gif", "a.mkv", "a.avi", "fragmented.mp4"])
def test_bytes_after_the_end_are_no_cut(tmp_path, name, padding):
    path = write(tmp_path, name)
    path.write_bytes(path.read_bytes() + padding)
    assert shown_numbers(read_video(path).pixels) == list(range(FRAMES))


def test_a_wrong_size_in_the_header_of_a_whole_avi_is_no_cut(tmp_path):
    path = write(tmp_path, "a.avi")
    path.write_bytes(b"RIFF" + (10_000_000).to_bytes(4, "little") + path.read_bytes()[8:])
    assert read_video(path).frame_count == FRAMES


def test_a_partial_packet_is_refused_in_a_container_with_no_check_of_its_own(tmp_path):
    path = write_video(tmp_path / "a.ivf", FRAMES, "libvpx")
    assert_refused(path, path.stat().st_size - 3)


def test_a_duration_guessed_from_the_bit_rate_of_the_sound_is_no_cut(tmp_path):
    path = write_video(tmp_path / "a.mkv", FRAMES, "ffv1", size=(640, 480), options={"g": "1"}, piped=True, sound="ac3")
    assert read_video(path).frame_count == FRAMES
