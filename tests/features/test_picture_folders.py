"""A folder of numbered pictures, read as a video."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qtgvqa.features.digests import source_sha256
from qtgvqa.features.errors import VideoError
from qtgvqa.features.folders import as_one_sequence
from qtgvqa.features.sampling import Sampling, Segment, sample_indices
from qtgvqa.features.video import limits
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import Selection
from support.videos import numbered_picture, shown_numbers, write_video


def write_pictures(folder, names):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        Image.fromarray(numbered_picture(number)).save(folder / name)
    return folder


@pytest.mark.parametrize("resize", ["squash", "crop"])
def test_pictures_give_the_very_pixels_of_a_lossless_video(tmp_path, resize):
    selection = Selection(Sampling(3, 2, resize))
    video = read_video(write_video(tmp_path / "a.mov", 21, "png", pix_fmt="rgb24"), selection)
    pictures = read_video(write_pictures(tmp_path / "a", [f"{n}.png" for n in range(21)]), selection)
    assert pictures.frame_count == 21
    np.testing.assert_array_equal(pictures.indices, video.indices)
    np.testing.assert_array_equal(pictures.pixels, video.pixels)


def test_strays_and_unsampled_pictures_are_not_opened(tmp_path):
    sampling = Sampling(2, 2)
    write_pictures(tmp_path, [f"img_{n}.jpg" for n in range(12)])
    for name in ("Thumbs.db", "._img_1.jpg", "img_1.txt", "Folder.jpg", "img_0.jpg"):
        (tmp_path / name).write_text("no picture")
    (tmp_path / "img_12.jpg").mkdir()
    shown = shown_numbers(read_video(tmp_path, Selection(sampling)).pixels)
    assert shown == sample_indices(12, sampling).ravel().tolist() == [3, 4, 7, 8]


def test_each_picture_is_turned_upright_and_resized_from_its_own_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(numbered_picture(5))).save(tmp_path / "1.jpg", exif=exif)
    Image.fromarray(numbered_picture(9, 400, 100)).save(tmp_path / "2.JPG")
    assert shown_numbers(read_video(tmp_path).pixels) == [5, 9]


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 90, "png", [90, 90, 90]),
        ("1", 1, "bmp", [255, 255, 255]),
        ("I;16", 90 * 257, "png", [90, 90, 90]),
        ("I;16", 90 * 257, "pgm", [90, 90, 90]),
        ("I;16B", 90 * 257, "tif", [90, 90, 90]),
        ("RGBA", (10, 90, 200, 0), "png", [10, 90, 200]),
        ("P", (10, 90, 200), "png", [10, 90, 200]),
        ("CMYK", (245, 165, 55, 0), "jpg", [10, 90, 200]),
        ("RGB", (10, 90, 200), "webp", [10, 90, 200]),
        ("RGB", (10, 90, 200), "avif", [10, 90, 200]),
        ("RGB", (10, 90, 200), "jp2", [10, 90, 200]),
    ],
)
def test_colours(tmp_path, mode, colour, suffix, expected):
    Image.new(mode, (32, 16), colour).save(tmp_path / f"1.{suffix}")
    np.testing.assert_allclose(read_video(tmp_path).pixels.mean((0, 2, 3)), expected, atol=2)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:150]), "cannot be read, or is damaged"),
        (lambda path: path.write_text("<html>"), "not a picture"),
        (lambda path: path.write_bytes(b""), "the file is empty"),
        (lambda path: (path.unlink(), path.symlink_to("gone")), "a link to a file that does not exist"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "a pipe"),
        (lambda path: Image.new("F", (8, 8)).save(path, "TIFF"), "do not say what is white"),
        (lambda path: Image.new("L", (8, 8)).save(path, append_images=[Image.new("L", (8, 8), 9)]), "several"),
        (lambda path: Image.new("1", (8200, 8192)).save(path), "8200x8192 frames exceed"),
    ],
)
def test_a_bad_picture_is_named(tmp_path, spoil, cause):
    before = source_sha256(write_pictures(tmp_path, ["1.png", "2.png", "3.png"]))
    spoil(tmp_path / "2.png")
    with pytest.raises(VideoError, match=rf"^2\.png: .*{cause}"):
        read_video(tmp_path)
    assert source_sha256(tmp_path) != before


def test_a_segment_and_too_many_pictures_are_refused(tmp_path, monkeypatch):
    write_pictures(tmp_path, ["1.png", "2.png", "3.png"])
    with pytest.raises(VideoError, match="no clock"):
        read_video(tmp_path, Selection(segment=Segment(0, 1)))
    monkeypatch.setattr(limits, "MAX_FRAMES", 2)
    with pytest.raises(VideoError, match="more than 2 frames"):
        read_video(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        "cam2_9.jpg cam2_10.jpg cam2_15.jpg",
        "1403636579.963555.png 1403636580.013555.png",
        "frame_9_t0.96.jpg frame_10_t1.00.jpg",
        "20201231_235959_900.jpg 20210101_000000_100.jpg",
        "2020-01-31T10-59-59.jpg 2020-01-31T11-00-00.jpg",
        "2020-01-31.jpg 2020-02-01.jpg",
    ],
)
def test_one_sequence(names):
    assert as_one_sequence(reversed(names.split())) == names.split()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("rgb_1.png depth_1.png rgb_2.png depth_2.png", "depth_1.png and rgb_1.png differ in more"),
        ("frame1.jpg frame1.png", "frame1.jpg and frame1.png differ in more"),
        ("1.jpg 01.jpg", "the same number"),
        ("cam0_1.jpg cam0_2.jpg cam1_1.jpg cam1_2.jpg", "cam0_2.jpg and cam1_1.jpg .* goes back"),
        ("100_cam0.jpg 103_cam1.jpg 140_cam0.jpg", "goes back"),
        ("0.25.jpg 0.5.jpg", "goes back"),
    ],
)
def test_two_sequences_are_never_joined(names, cause):
    with pytest.raises(VideoError, match=cause):
        as_one_sequence(names.split())


@given(st.lists(st.integers(0, 10**19), min_size=1, unique=True), st.sampled_from(["{}", "v7_{:05d}", "{}_cam2"]))
def test_the_order_is_that_of_the_numbers(numbers, pattern):
    names = {number: pattern.format(number) + ".jpg" for number in numbers}
    assert as_one_sequence(names.values()) == [names[number] for number in sorted(numbers)]


def test_the_digest_covers_the_frames_that_are_read_in_their_order(tmp_path):
    first = write_pictures(tmp_path / "first", ["9.png", "10.png"])
    renamed = write_pictures(tmp_path / "renamed", ["a_001.png", "a_002.png", "poster.png"])
    turned = write_pictures(tmp_path / "turned", ["10.png", "9.png"])
    assert source_sha256(first) == source_sha256(renamed) != source_sha256(turned)
