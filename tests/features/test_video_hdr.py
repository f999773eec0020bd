"""HDR files give the pixels of their SDR originals."""

import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import Sampling, Segment
from qtgvqa.features.video import decord_reader
from qtgvqa.features.video.container import scan_packets
from qtgvqa.features.video.hdr import is_hdr
from qtgvqa.features.video.pixels import resized
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import Selection
from support.videos import add_video_stream, write_video

PQ, HLG, BT2020, UNSPECIFIED = 16, 18, 9, 2
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
X265 = "log-level=none:pools=none:qp=4"
ENCODERS = {
    "libx265": {"x265-params": X265},
    "libx264": {"qp": "4"},
    "libvpx-vp9": {"lossless": "1", "cpu-used": "8"},
    "libsvtav1": {"preset": "12", "crf": "1", "g": "1"},
}


def scene(number=0, width=96, height=64):
    """Smooth colours below the highlights, redder from frame to frame."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.stack([20 + 100 * x + 20 * number, 30 + 160 * y, 190 - 150 * x * y], -1).astype(np.uint8)


def hdr_frame(picture, transfer):
    """Levels, of which 255 is 203 nits, to Y'CbCr by the formulas of BT.2100."""
    nits = 203 * (picture / 255) ** 2.4 @ BT709_TO_BT2020.T
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        light = nits / 1000 * (nits @ BT2020_LUMA / 1000)[..., None] ** (-1 / 6)
        upper = 0.17883277 * np.log(np.maximum(12 * light, 1) - 0.28466892) + 0.55991073
        signal = np.where(light <= 1 / 12, np.sqrt(3 * light), upper)
    luma = signal @ BT2020_LUMA
    blue, red = (signal[..., 2] - luma) / 1.8814, (signal[..., 0] - luma) / 1.4746
    planes = np.stack([64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red])
    return av.VideoFrame.from_ndarray(np.rint(64 * planes).astype(np.uint16).transpose(1, 2, 0), "yuv444p16le")


def write_hdr(path, pictures, transfer, codec="libx265", pix_fmt="yuv420p10le", options=None, tags=None, degrees=0):
    with av.open(path, "w") as output:
        stream = add_video_stream(output, codec, pictures[0].shape[1::-1], pix_fmt, options or ENCODERS.get(codec))
        stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = tags or (transfer, BT2020, BT2020)
        if degrees:
            stream.set_display_rotation(degrees)
        for number, picture in enumerate(pictures):
            frame = hdr_frame(picture, transfer)
            frame.pts, frame.time_base = number, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def levels_off(video, pictures):
    expected = np.stack([resized(picture.copy(), video.sampling) for picture in pictures])
    return np.abs(video.pixels.astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("name", "transfer", "codec", "pix_fmt"),
    [
        ("a.mov", HLG, "libx265", "yuv420p10le"),
        ("a.mp4", PQ, "libx265", "yuv420p10le"),
        ("a.ts", HLG, "libx265", "yuv420p10le"),  # read in full, not by seeking
        ("a.mp4", HLG, "libsvtav1", "yuv420p10le"),
        ("a.mkv", PQ, "libsvtav1", "yuv420p10le"),
        ("a.webm", HLG, "libvpx-vp9", "yuv420p"),  # PyAV's VP9 encoder has 8 bits only
    ],
)
def test_hdr_gives_the_pixels_of_its_original(tmp_path, name, transfer, codec, pix_fmt):
    pictures = [scene(0), scene(1)]
    path = write_hdr(tmp_path / name, pictures, transfer, codec, pix_fmt)
    assert levels_off(read_video(path), pictures) < 1.5
    assert is_hdr(path)


@pytest.mark.parametrize("resize", ["squash", "crop"])
def test_a_segment_of_an_upright_phone_video_is_converted(tmp_path, resize):
    pictures = [scene(number, 192, 96) for number in range(4)]
    path = write_hdr(tmp_path / "a.mov", pictures, HLG, degrees=90)
    video = read_video(path, Selection(Sampling(resize=resize, image_size=32), Segment(0.08, 1)))
    assert levels_off(video, [np.rot90(picture) for picture in pictures[2:]]) < 1.5


@pytest.mark.parametrize(
    "arguments",
    [
        {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
        {"tags": (14, BT2020, BT2020), "options": {"x265-params": X265 + ":atc-sei=18"}},
        {"tags": (HLG, UNSPECIFIED, UNSPECIFIED)},
    ],
    ids=["in the container only", "in the frames only", "transfer only"],
)
def test_hdr_is_found_wherever_it_is_tagged(tmp_path, arguments):
    path = write_hdr(tmp_path / "a.mov", [scene()], HLG, **arguments)
    assert levels_off(read_video(path), [scene()]) < 1.5
    assert is_hdr(path)


def test_decord_never_reads_hdr(tmp_path):
    pytest.importorskip("decord")
    pictures, tags = [scene()] * 3, (HLG, BT2020, UNSPECIFIED)
    path = write_hdr(tmp_path / "a.mp4", pictures, HLG, "libx264", "yuv420p", tags=tags)
    assert not decord_reader.can_read(path, scan_packets(path, lambda: None))
    assert levels_off(read_video(path), pictures) < 2


@pytest.mark.parametrize(("transfer", "peak"), [(HLG, 1000), (PQ, 4000)])
def test_highlights_keep_their_order(tmp_path, transfer, peak):
    nits = np.array([26, 203, 400, peak])
    greys = np.broadcast_to(np.repeat(255 * (nits / 203) ** (1 / 2.4), 32)[:, None], (64, 128, 3))
    shown = read_video(write_hdr(tmp_path / "a.mp4", [greys], transfer)).pixels[0, 1, 100, 28::56]
    np.testing.assert_allclose(shown, [108, 230, 241, 247 if peak == 1000 else 251], atol=1.5)


@pytest.mark.parametrize("transfer", ["bt709", "bt2020-10", "unknown"])
def test_sdr_in_ten_bits_is_left_alone(tmp_path, transfer):
    options = {"color_trc": transfer, "color_primaries": "bt2020"}
    path = write_video(tmp_path / "a.mp4", 1, pix_fmt="yuv420p10le", options=options)
    with av.open(path) as source:
        picture = next(source.decode()).to_ndarray(format="rgb24", interpolation="BICUBIC")
    assert levels_off(read_video(path), [picture]) == 0
    assert not is_hdr(path)


def test_is_hdr_refuses_what_is_no_video(tmp_path):
    (tmp_path / "a.mp4").write_text("<html>404</html>")
    with pytest.raises(VideoError, match="not a video"):
        is_hdr(tmp_path / "a.mp4")
    with pytest.raises(VideoError, match="a directory"):
        is_hdr(tmp_path)


def test_is_hdr_needs_neither_torch_nor_decord():
    program = "import sys; sys.modules.update(torch=None, decord=None); import qtgvqa.features.video.hdr"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["hlg.mov", "pq.mp4"])
def test_hdr_from_the_field_matches_its_twin(reference_data, name):
    folder = reference_data / "field" / "videos"
    difference = read_video(folder / name).pixels.astype(int) - read_video(folder / "sdr_twin.mp4").pixels
    assert np.abs(difference).mean() < 3
