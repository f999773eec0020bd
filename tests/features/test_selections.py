"""Segments, other numbers of clips and frames, and the crop."""

import numpy as np
import open_clip
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import Sampling, Segment, frames_within, sample_indices
from qtgvqa.features.video.pixels import resized
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import Selection
from support.videos import shown_numbers, write_video

FILES = {
    "short.mp4": (150, {}),
    "long.mp4": (400, {"options": {"g": "50"}}),
    "late-start.mkv": (150, {"stamps": range(500, 650)}),
    "a.ts": (150, {}),
    "b-frames.avi": (150, {}),
    "raw.h264": (150, {}),
    "a.webm": (150, {"codec": "libvpx"}),
}


@pytest.mark.parametrize("name", FILES)
def test_only_the_segment_is_sampled(tmp_path, name):
    frames, arguments = FILES[name]
    video = read_video(write_video(tmp_path / name, frames, **arguments), Selection(Sampling(3, 4), Segment(2.2, 4.4)))
    expected = 55 + sample_indices(55, Sampling(3, 4))
    np.testing.assert_array_equal(video.indices, expected)
    np.testing.assert_array_equal(np.array(shown_numbers(video.pixels))[video.rows], expected)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_segment_goes_by_time_where_the_rate_varies(tmp_path, name):
    path = write_video(tmp_path / name, 20, stamps=[*range(10), *range(25, 75, 5)])
    assert shown_numbers(read_video(path, Selection(segment=Segment(1, 2))).pixels) == [10, 11, 12, 13, 14]
    assert shown_numbers(read_video(path, Selection(segment=Segment(0.5, 0.9))).pixels) == [9]
    assert read_video(path, Selection(segment=Segment(2.5, 99))).frame_count == 2
    with pytest.raises(VideoError, match="starts at 9 s, but the video ends at 2"):
        read_video(path, Selection(segment=Segment(9, 10)))


def test_a_segment_counts_from_the_first_frame_shown(tmp_path):
    path = write_video(tmp_path / "cut.mp4", 60, stamps=range(-13, 47))
    assert shown_numbers(read_video(path, Selection(segment=Segment(0, 0.12))).pixels) == [13, 14, 15]


@given(st.integers(2, 500), st.floats(0, 0.99), st.floats(0.001, 30))
def test_every_frame_of_a_span_is_on_show_during_the_segment(count, share, length):
    start = share * count / 25
    span = frames_within(np.arange(count) / 25, Segment(start, start + length))
    assert 0 <= span.start < span.stop <= count
    assert span.start / 25 + 0.04 > start - 1e-5
    assert span[-1] / 25 < start + length


@pytest.mark.parametrize("shape", [(360, 640, 3), (301, 150, 3)])
def test_the_crop_is_open_clips(shape):
    picture = np.random.default_rng(0).integers(80, 176, shape, np.uint8)
    transform = open_clip.image_transform(224, is_train=False, mean=(0, 0, 0), std=(1, 1, 1))
    expected = 255 * transform(Image.fromarray(picture)).numpy()
    assert np.abs(resized(picture, Sampling(resize="crop")) - expected).max() <= 2.01
