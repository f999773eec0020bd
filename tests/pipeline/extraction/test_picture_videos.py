"""Folders of pictures: found, extracted, and noticed when they change."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

from qtgvqa.cache import FeatureCache
from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.videos import VideoFolder, find_videos, is_picture_folder
from qtgvqa.pipeline.extract import extract
from support.videos import numbered_picture, write_video


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def write_pictures(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(numbered_picture(number)).save(folder / f"{number}.png")


@pytest.mark.parametrize(
    ("files", "videos"),
    [
        ("a/1.jpg a/2.jpg a/labels/1.txt b/c/1.png d.mp4", "a b/c d.mp4"),
        ("a/1.jpg a/2.jpg a/masks/1.png a/masks/2.png", "a a/masks"),
        ("a/rgb_1.jpg a/depth_1.jpg", "a"),  # to be refused with its cause
        ("a/b.mp4 a/1.jpg a/2.jpg", "a/b.mp4"),
        ("a/poster1.jpg a/clips/b.mp4", "a/clips/b.mp4"),
        ("a/preview1.jpg a/images/1.jpg a/images/2.jpg", "a/images"),
        ("a/v1.jpg a/v2.jpg a/v1/1.jpg a/v2/1.jpg", "a/v1 a/v2"),
        ("v1.mp4 v2.mp4 thumbnails/v1.jpg thumbnails/v2.jpg", "v1.mp4 v2.mp4"),
        ("a.mp4 a/1.jpg a/2.jpg", "a.mp4"),
        ("a.mp4 art/logo.png icons/big_64.png icons/small_16.png", "a.mp4"),
    ],
)
def test_what_counts_as_a_video(tmp_path, files, videos):
    touch(tmp_path, files)
    found, others = find_videos(tmp_path)
    assert found == videos.split()
    assert [VideoFolder(tmp_path).file_of(name) for name in found] == [tmp_path / name for name in found]
    frames = [name for name in files.split() if name.rpartition("/")[0] in found]
    assert set(files.split()) == {*found, *others, *frames} - {name for name in found if (tmp_path / name).is_dir()}
    assert not is_picture_folder(tmp_path)


def test_a_folder_is_found_by_its_bare_name(tmp_path):
    touch(tmp_path, "x/a/1.jpg b.mp4 b/1.jpg frames/b/1.jpg c/c.mp4 c/1.jpg x/d/1.jpg y/d.mp4")
    folder = VideoFolder(tmp_path)
    assert [folder.file_of(name) for name in "abc"] == [tmp_path / name for name in ("x/a", "b.mp4", "c/c.mp4")]
    with pytest.raises(VideoError, match=r"x/d or y/d\.mp4"):
        folder.file_of("d")
    assert [is_picture_folder(tmp_path / name) for name in ("x/a", "x", "b.mp4", "gone")] == [True, False, False, False]


def test_finding_loads_neither_torch_nor_a_decoder():
    program = "import sys; sys.modules.update(torch=None, av=None, PIL=None); import qtgvqa.pipeline.datasets.videos"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_rerun_notices_every_change_to_the_pictures(tmp_path, tiny_backbone):
    videos = tmp_path / "videos"
    write_pictures(videos / "day/a", range(3))
    write_pictures(videos / "b", range(8, 12))
    write_video(videos / "a.mov", 3, "png", pix_fmt="rgb24")
    run = partial(extract, cache=tmp_path / "cache", workers=1)
    assert run(videos, backbone=tiny_backbone, clips=2, frames=4).new_videos == 3
    cache = FeatureCache(tmp_path / "cache")
    np.testing.assert_allclose(cache.frames("day/a"), cache.frames("a.mov"), atol=0.05)

    (videos / "b/labels.txt").touch()
    assert run(videos).new_videos == 0
    videos = shutil.copytree(videos, tmp_path / "moved")
    shutil.rmtree(tmp_path / "videos")
    assert run(videos).new_videos == 0
    changes = [
        (4, lambda: shutil.copy(videos / "b/8.png", videos / "b/9.png")),
        (5, lambda: write_pictures(videos / "b", [12])),
        (4, (videos / "b/8.png").unlink),
    ]
    for count, change in changes:
        change()
        assert run(videos).replaced_videos == ["b"]
        assert FeatureCache(tmp_path / "cache").frame_count("b") == count

    (videos / "b/10.png").write_text("damaged")
    assert run(videos).failures["b"].startswith("10.png: it is not a picture")
    assert "b" not in FeatureCache(tmp_path / "cache").videos

    write_pictures(tmp_path / "other/day/a", range(50, 53))
    with pytest.raises(InputError, match="names of other videos"):
        run(tmp_path / "other")
    with pytest.raises(InputError, match="Give --videos the folder above"):
        run(videos / "b")


def test_questions_name_folders_and_a_copy_is_known_by_its_content(tmp_path, tiny_backbone):
    write_pictures(tmp_path / "videos/day/a", range(3))
    shutil.copytree(tmp_path / "videos/day/a", tmp_path / "videos/copy")
    sheet = tmp_path / "a.csv"
    sheet.write_text("video,start,end,question,options\na,,,Wet?,x|y\ncopy/,,,Wet?,x|y\na,0,1,Wet?,x|y\n")
    result = extract(tmp_path / "videos", tmp_path / "cache", [sheet], backbone=tiny_backbone, workers=1)
    assert list(result.failures) == ["a#t=0.0,1.0"]
    assert "no clock" in result.failures["a#t=0.0,1.0"]
    assert len(set(FeatureCache(tmp_path / "cache").contents(["a", "copy"]).values())) == 1
