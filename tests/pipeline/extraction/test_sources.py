"""A name in a cache belongs to one folder."""

import shutil
from functools import partial

import numpy as np
import pytest

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.extract import extract
from support.backbones import write_backbone
from support.commands import contents
from support.videos import write_video


@pytest.fixture
def run(tmp_path):
    for n in range(3):
        write_video(tmp_path / f"train/{n}.mp4", 2, first=10 * n)
    run = partial(extract, cache=tmp_path / "cache", backbone=write_backbone(tmp_path / "backbone"), workers=1)
    run(tmp_path / "train")
    return run


def forget_sources(cache):
    """As releases before 0.3.0 left a cache."""
    for path in cache.glob("sources-*"):
        path.unlink()


def test_another_folders_video_does_not_take_a_name(run, tmp_path):
    write_video(tmp_path / "test/0.mp4", 3, first=500)
    write_video(tmp_path / "test/new.mp4", 3, first=600)
    for change in (lambda: None, lambda: shutil.rmtree(tmp_path / "train"), lambda: forget_sources(tmp_path / "cache")):
        change()
        before = contents(tmp_path / "cache")
        with pytest.raises(InputError, match=r"names of other videos in .*test:\n  0.mp4\n"):
            run(tmp_path / "test")
        assert contents(tmp_path / "cache") == before
    assert run(tmp_path / "test", replace=True).replaced_videos == ["0.mp4"]


def test_shared_copies_do_not_make_two_folders_one(run, tmp_path):
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    write_video(tmp_path / "test/0.mp4", 3, first=500)
    with pytest.raises(InputError, match="names of other videos"):
        run(tmp_path / "test")


def test_a_video_that_could_not_be_read_keeps_its_name(run, tmp_path):
    (tmp_path / "train/bad.mp4").write_bytes(b"broken" * 100)
    assert run(tmp_path / "train").failures.keys() == {"bad.mp4"}
    write_video(tmp_path / "test/bad.mp4", 3, first=500)
    with pytest.raises(InputError, match="names of other videos"):
        run(tmp_path / "test")
    shutil.rmtree(tmp_path / "train")
    with pytest.raises(InputError, match="names of other videos"):
        run(tmp_path / "test")


def test_a_name_that_another_folder_serves_is_pointed_out(run, tmp_path, capsys):
    write_video(tmp_path / "test/9.mp4", 3, first=500)
    (sheet := tmp_path / "test.csv").write_text("video,question,A,B\n0.mp4,Wet?,Yes,No\n9.mp4,Wet?,Yes,No")
    run(tmp_path / "test", annotations=[sheet])
    assert f"stand for those in {tmp_path / 'train'}:\n  0.mp4" in capsys.readouterr().err


def test_a_file_replaced_in_its_own_folder_is_redone_and_named_also_after_a_move(run, tmp_path, capsys):
    for n in range(3):
        write_video(tmp_path / f"train/{n}.mp4", 3, first=100 + n)
    assert run(tmp_path / "train").new_videos == 3
    assert "were replaced:\n  0.mp4\n  1.mp4\n  2.mp4" in capsys.readouterr().err
    moved = (tmp_path / "train").rename(tmp_path / "moved")
    write_video(moved / "1.mp4", 4, first=200)
    assert run(moved).replaced_videos == ["1.mp4"]
    assert FeatureCache(tmp_path / "cache").frame_count("1.mp4") == 4


def test_hdr_features_from_before_the_conversion_are_redone_once(run, tmp_path):
    def as_hlg(stream):
        stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = 18, 9, 9

    write_video(tmp_path / "train/hdr.mp4", 2, setup=as_hlg)
    run(tmp_path / "train", tiles=True)
    right = FeatureCache(tmp_path / "cache")
    with CacheWriter(right.path, right.fingerprint) as writer:
        writer.add_tiles(right.tiles["hdr.mp4"], -right.stacked_tiles(["hdr.mp4"])[0])
        writer.add_video(right.videos["hdr.mp4"], -right.frames("hdr.mp4"), right.frame_indices("hdr.mp4"))
    forget_sources(right.path)
    assert [run(tmp_path / "train").new_videos for _ in range(2)] == [1, 0]
    cache = FeatureCache(right.path)
    np.testing.assert_allclose(cache.frames("hdr.mp4"), right.frames("hdr.mp4"), atol=0.05)
    np.testing.assert_allclose(cache.stacked_tiles(["hdr.mp4"]), right.stacked_tiles(["hdr.mp4"]), atol=0.05)
