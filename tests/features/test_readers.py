import os
import socket
import sys

import av
import numpy as np
import pytest
from PIL import Image

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import distinct_indices
from qtgvqa.features.video import decord_reader, pyav_reader
from qtgvqa.features.video.container import scan_packets
from qtgvqa.features.video.pixels import resized
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import WHOLE_VIDEO
from support.videos import (
    add_video_stream,
    numbered_packets,
    numbered_picture,
    packet_spans,
    shown_numbers,
    silence,
    write_video,
)

PLAIN = {
    "h264.mp4": {"options": {"g": "20"}},
    "fragmented.mp4": {"options": {"g": "20"}, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
}
OTHER = {
    "h265.mp4": {"codec": "libx265", "options": "keyint=20:open-gop=0"},
    "open-gop-h264.mp4": {"options": {"x264-params": "open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0"}},
    "open-gop-h265.mp4": {"codec": "libx265", "options": "keyint=10"},
    "ten-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "variable-rate.mp4": {"stamps": [index + index // 3 * 2 for index in range(300)]},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "30", "cpu-used": "8"}},
    "h264.ts": {},
    "h264.flv": {},
    "raw.h264": {},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mjpeg.mov": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "wmv2.wmv": {"codec": "wmv2"},
    "animated.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


def no_heartbeat():
    pass


@pytest.mark.parametrize("name", PLAIN | OTHER)
def test_the_sampled_frames_are_the_right_ones(tmp_path, name):
    video = read_video(write_video(tmp_path / name, 300, **(PLAIN | OTHER)[name]))
    assert (video.frame_count, video.bad_packets) == (300, 0)
    assert shown_numbers(video.pixels) == distinct_indices(300)


@pytest.mark.parametrize("name", PLAIN)
def test_both_readers_give_the_same_pixels(tmp_path, name):
    pytest.importorskip("decord")
    path = write_video(tmp_path / name, 160, **PLAIN[name])
    packets = scan_packets(path, no_heartbeat)
    assert decord_reader.can_read(path, packets)
    first, second = (reader.read(path, packets, no_heartbeat) for reader in (decord_reader, pyav_reader))
    np.testing.assert_array_equal(first.pixels, second.pixels)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    "arguments",
    [
        PLAIN["h264.mp4"],
        OTHER["open-gop-h264.mp4"],
        {"options": {"g": "250"}},
        {"codec": "libx265", "options": "keyint=30"},
        {"codec": "libx265", "options": "keyint=30:temporal-layers=3:bframes=3"},
    ],
    ids=str,
)
def test_seeking_and_skipping_change_no_pixel(tmp_path, suffix, arguments):
    path = write_video(tmp_path / f"a.{suffix}", 600, **arguments)
    clips_only = pyav_reader._read_clips_only(path, scan_packets(path, no_heartbeat), no_heartbeat, WHOLE_VIDEO)
    np.testing.assert_array_equal(
        clips_only.pixels, pyav_reader._read_whole(path, range(600), no_heartbeat, WHOLE_VIDEO)[0].pixels
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.mkv", {"muxer": {"cluster_time_limit": "200"}}),
        ("a.ts", {"muxer": {"muxrate": "200000"}}),
        ("a.ogv", {"codec": "libvpx", "muxer": {"page_duration": "200000"}}),
    ],
)
def test_a_lost_stretch_is_refused_but_a_pause_is_not(tmp_path, name, kind):
    path = write_video(tmp_path / name, 400, options={"g": "5"}, stamps=[*range(200), *range(300, 500)], **kind)
    assert read_video(path).frame_count == 400
    content = bytearray(write_video(path, 400, options={"g": "5"}, **kind).read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    path.write_bytes(content)
    with pytest.raises(VideoError, match="damaged"):
        read_video(path)


@pytest.mark.parametrize(("name", "codec"), [("a.flv", "flv"), ("a.wmv", "wmv2"), ("a.mkv", "libx264")])
def test_one_frame_a_second_from_a_late_start_is_whole(tmp_path, name, codec):
    assert read_video(write_video(tmp_path / name, 8, codec, stamps=range(250, 450, 25))).frame_count == 8


def test_plain_files_are_read_without_decord_installed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "decord", None)
    assert shown_numbers(read_video(write_video(tmp_path / "a.mp4", 30)).pixels) == list(range(30))


@pytest.mark.parametrize("count", [1, 2, 17, 143])
def test_short_videos_give_each_frame_once(tmp_path, count):
    assert shown_numbers(read_video(write_video(tmp_path / "a.mp4", count)).pixels) == distinct_indices(count)


def test_frames_hidden_by_an_edit_list_do_not_count(tmp_path):
    video = read_video(write_video(tmp_path / "cut.mp4", 60, stamps=range(-13, 47)))
    assert video.frame_count == 47
    assert shown_numbers(video.pixels) == [13 + index for index in distinct_indices(47)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_metadata_is_applied(tmp_path, degrees, mirrored):
    path = write_video(tmp_path / "a.mp4", 1, first=5, setup=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(numbered_picture(5), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(read_video(path).pixels[0].astype(int) - resized(expected.copy())).mean() < 4


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", 3, setup=lambda stream: stream.metadata.update(title="cafe"))
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert shown_numbers(read_video(path).pixels) == [0, 1, 2]


def test_an_empty_packet_of_sound_costs_no_frame(tmp_path):
    with av.open(tmp_path / "a.ogv", "w") as output:
        video = add_video_stream(output, "libvpx")
        sound = output.add_stream("vorbis", rate=48000, layout="stereo", options={"strict": "experimental"})
        packets = silence(sound, 4)
        whole, packets[100] = packets[100], av.Packet(0)
        packets[100].stream, packets[100].time_base = sound, whole.time_base
        packets[100].pts = packets[100].dts = whole.pts
        output.mux([*packets, *numbered_packets(video, range(100))])
    assert shown_numbers(read_video(tmp_path / "a.ogv").pixels) == distinct_indices(100)


def test_squash_follows_pil():
    picture = np.random.default_rng(0).integers(256, size=(360, 640, 3), dtype=np.uint8)
    expected = np.array(Image.fromarray(picture).resize((224, 224), Image.Resampling.BICUBIC))
    assert np.abs(resized(picture).transpose(1, 2, 0).astype(int) - expected).max() <= 2


def test_an_isolated_bad_packet_is_skipped_and_counted(tmp_path):
    path = write_video(tmp_path / "a.mp4", 40, options={"g": "1"})
    position, size = packet_spans(path)[20]
    content = bytearray(path.read_bytes())
    content[position : position + size] = b"\xff" * size
    path.write_bytes(content)
    video = read_video(path)
    assert (video.frame_count, video.bad_packets) == (39, 1)
    assert shown_numbers(video.pixels) == [number for number in range(40) if number != 20]


@pytest.mark.parametrize("damaged", [0, 13, 29])
def test_concealed_damage_is_recorded_whichever_reader_is_allowed(tmp_path, damaged):
    pytest.importorskip("decord")
    path = write_video(tmp_path / "a.mp4", 30, options={"g": "1"})
    position, size = packet_spans(path)[damaged]
    content = bytearray(path.read_bytes())
    content[position + size - 40 : position + size] = bytes(40)
    path.write_bytes(content)
    assert decord_reader.can_read(path, scan_packets(path, no_heartbeat))
    first, second = read_video(path, allow_decord=True), read_video(path, allow_decord=False)
    assert (first.frame_count, first.bad_packets) == (second.frame_count, second.bad_packets) == (30, 1)
    np.testing.assert_array_equal(first.pixels, second.pixels)


def test_an_h265_frame_dropped_in_silence_is_recorded(tmp_path):
    path = write_video(tmp_path / "a.mp4", 20, "libx265", options="keyint=10:bframes=0")
    position, size = packet_spans(path)[9]
    content = bytearray(path.read_bytes())
    content[position + 6 : position + size] = bytes(size - 6)
    path.write_bytes(content)
    video = read_video(path)
    assert video.bad_packets == 1
    assert shown_numbers(video.pixels) == [number for number in range(20) if number != 9]


def test_a_recording_that_starts_amid_a_gop_is_not_damaged(tmp_path):
    path = write_video(tmp_path / "a.ts", 40, "libx265", options="keyint=10:scenecut=0")
    path.write_bytes(path.read_bytes()[packet_spans(path)[3][0] :])
    video = read_video(path)
    assert (shown_numbers(video.pixels), video.bad_packets) == (list(range(10, 40)), 0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("index-last.mp4", {}),
        ("index-first.mp4", {"muxer": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.flv", {}),
        ("late.flv", {"stamps": range(500, 700)}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_file_cut_short_is_refused(tmp_path, name, arguments):
    path = write_video(tmp_path / name, 200, **arguments)
    path.write_bytes(path.read_bytes()[: packet_spans(path)[120][0]])
    with pytest.raises(VideoError, match="cut short"):
        read_video(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"<html>404</html>", "not a video"),
        ("a.txt", b"notes\n" * 500, "video"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=cause):
        read_video(tmp_path / name)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "a directory"),
        (lambda path: path.symlink_to("gone.mp4"), "a link to a file that does not exist"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
    ],
)
def test_what_is_no_file_is_refused_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "a.mp4")
    with pytest.raises(VideoError, match=cause):
        read_video(tmp_path / "a.mp4")


def test_colours_that_ffmpeg_cannot_convert_are_refused(tmp_path):
    with pytest.raises(VideoError, match="cannot be converted to RGB"):
        read_video(write_video(tmp_path / "a.mp4", 2, options={"colorspace": "ycgco"}))


def test_sound_alone_is_refused(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        stream = output.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        output.mux(stream.encode(frame) + stream.encode())
    with pytest.raises(VideoError, match="no video stream"):
        read_video(tmp_path / "a.mp4")


def test_a_playlist_opens_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        write_video(tmp_path / "other.mp4", 5)
        playlists = {
            "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
            "a.mp4": "ffconcat version 1.0\nfile other.mp4\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(VideoError):
                read_video(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("error", ["ImportError", "OSError", "RuntimeError"])
def test_pyav_takes_over_from_a_decord_that_cannot_load(tmp_path, monkeypatch, error):
    (tmp_path / "decord.py").write_text(f"raise {error}('no library')")
    monkeypatch.delitem(sys.modules, "decord", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert shown_numbers(read_video(write_video(tmp_path / "a.mp4", 3)).pixels) == [0, 1, 2]
