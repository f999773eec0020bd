"""A file that holds less than it declares is refused. One that declares no length is read up to its torn end."""

import av
import pytest

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.read import read_video
from support.videos import add_video_stream, numbered_packets, packet_spans, shown_numbers, write_video

FRAMES = 20
FRAGMENTS = {"options": {"g": "5", "bf": "0"}, "muxer": {"movflags": "frag_keyframe+empty_moov"}}
INTRA = {"options": {"g": "1"}}
LARGE = {"size": (480, 288), **INTRA}  # a frame fills several of the container's packets
DECLARED = {
    "a.mp4": {"muxer": {"movflags": "faststart"}},
    "indexed-fragments.mp4": FRAGMENTS | {"muxer": {"movflags": "dash+frag_keyframe+global_sidx"}},
    "a.mkv": {},
    "a.flv": {},
    "a.avi": {"codec": "mpeg4"},
    "a.wmv": {"codec": "wmv2", **LARGE},
    "a.mxf": {"codec": "mpeg2video"},
    "a.ivf": {"codec": "libvpx"},
    "a.apng": {"codec": "apng", "pix_fmt": "rgb24"},
}
UNDECLARED = {
    "a.ts": LARGE,
    "a.m2ts": LARGE,
    "a.ogv": {"codec": "libvpx", "muxer": {"page_duration": "1"}},
    "a.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "a.mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.h264": INTRA,
    "a.m2v": {"codec": "mpeg2video", **INTRA},
    "a.nut": INTRA,
    "a.y4m": {"codec": "rawvideo"},
    "piped.mkv": {"piped": True, "sound": "ac3", **INTRA},
    "piped.avi": {"codec": "mpeg4", "piped": True, "sound": "mp2"},
    "piped.flv": {"piped": True, **INTRA},
    "piped.ivf": {"codec": "libvpx", "piped": True},
    "fragmented.mp4": FRAGMENTS,
}
KINDS = DECLARED | UNDECLARED
KINDS["a.mpg"] = {"codec": "mpeg1video", **LARGE}
KINDS["piped.wmv"] = {"codec": "wmv2", "piped": True, **LARGE}
ZEROS = bytes(200_000)  # more than FFmpeg searches in one go for a transport stream's next packet


def write(folder, name):
    return write_video(folder / name, FRAMES, **KINDS[name])


def cut(path, length, padding=b""):
    shorter = path.with_stem("cut")
    shorter.write_bytes(path.read_bytes()[:length] + padding)
    return shorter


def amid_frame(path, number):
    position, size = packet_spans(path)[number]
    return position + size * 3 // 4


def assert_starts_with_whole_frames(video, count):
    """The torn frame after them may be shown too."""
    assert count <= video.frame_count <= count + 1
    assert shown_numbers(video.pixels)[:count] == list(range(count))


@pytest.mark.parametrize("name", KINDS)
def test_a_whole_file_has_no_damage(tmp_path, name):
    video = read_video(write(tmp_path, name))
    assert (shown_numbers(video.pixels), video.bad_packets) == (list(range(FRAMES)), 0)


@pytest.mark.parametrize("name", DECLARED)
def test_a_file_that_holds_less_than_it_declares_is_refused(tmp_path, name):
    path = write(tmp_path, name)
    for length in (packet_spans(path)[8][0], amid_frame(path, 8)):
        with pytest.raises(VideoError, match="cut short"):
            read_video(cut(path, length))


@pytest.mark.parametrize("name", UNDECLARED)
def test_a_recording_that_breaks_off_is_read_and_its_end_is_damage(tmp_path, name):
    path = write(tmp_path, name)
    video = read_video(cut(path, amid_frame(path, 12)))
    assert_starts_with_whole_frames(video, 12)
    is_reported = name not in ("a.ogv", "a.y4m")  # FFmpeg drops their last part without a word
    assert video.bad_packets == int(is_reported)


@pytest.mark.parametrize("name", ["a.mpg", "piped.wmv"])
def test_a_recording_whose_packets_hold_several_frames_is_read(tmp_path, name):
    path = write(tmp_path, name)
    shorter = cut(path, path.stat().st_size * 2 // 3)
    with av.open(shorter) as source:
        whole_frames = sum(packet.size > 0 for packet in source.demux(video=0)) - 1
    assert 5 < whole_frames < FRAMES - 1
    assert_starts_with_whole_frames(read_video(shorter), whole_frames)


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "piped.mkv", "piped.flv", "a.ogv", "a.nut", "a.y4m"])
def test_a_recording_that_ends_in_zeros_is_read_and_its_end_is_damage(tmp_path, name):
    path = write(tmp_path, name)
    video = read_video(cut(path, amid_frame(path, 12), ZEROS))
    assert_starts_with_whole_frames(video, 12)
    assert video.bad_packets == 1


def test_frames_that_a_last_fragment_lists_but_lacks_are_damage(tmp_path):
    path = write(tmp_path, "fragmented.mp4")
    video = read_video(cut(path, packet_spans(path)[11][0], ZEROS))
    assert (shown_numbers(video.pixels), video.bad_packets) == (list(range(11)), 4)


def test_the_same_tear_is_found_in_each_file(tmp_path):
    path = write(tmp_path, "piped.mkv")
    shorter = cut(path, amid_frame(path, 12))
    assert [read_video(shorter).bad_packets for _ in range(2)] == [1, 1]


def test_an_error_long_before_the_end_is_no_torn_end(tmp_path):
    path = write(tmp_path, "a.y4m")
    before, _, after = path.read_bytes().partition(b"FRAME")
    path.write_bytes(before + b"FRAME" + after.replace(b"FRAME", b"?????", 1))
    with pytest.raises(VideoError, match=r"its last [\d,]+ bytes cannot be read"):
        read_video(path)


def test_a_subtitle_that_lasts_to_the_end_hides_no_cut(tmp_path):
    text, path = tmp_path / "a.srt", tmp_path / "a.mkv"
    text.write_text("1\n00:00:00,000 --> 00:00:00,800\nA car.\n")
    with av.open(path, "w") as output, av.open(text) as source:
        line = next(source.demux())
        line.stream = output.add_stream_from_template(source.streams[0])
        output.mux([line, *numbered_packets(add_video_stream(output), range(FRAMES))])
    with pytest.raises(VideoError, match="cut short"):
        read_video(cut(path, amid_frame(path, 8)))


@pytest.mark.parametrize(
    ("name", "frames"), [("power_off.ts", 98), ("preallocated.ts", 100), ("recorder_crashed.mkv", 97)]
)
def test_recordings_from_the_field_have_the_frames_that_ffmpeg_shows(reference_data, name, frames):
    video = read_video(reference_data / "field" / "videos" / name)
    assert (video.frame_count, video.bad_packets) == (frames, 1)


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


def test_a_duration_guessed_from_the_bit_rate_of_the_sound_is_no_cut(tmp_path):
    path = write_video(tmp_path / "a.mkv", FRAMES, "ffv1", size=(640, 480), options={"g": "1"}, piped=True, sound="ac3")
    assert read_video(path).frame_count == FRAMES
