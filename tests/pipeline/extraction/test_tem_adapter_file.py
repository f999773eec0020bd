from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch

from qtgvqa.cache import FeatureCache, NotCachedError
from qtgvqa.features.sampling import sample_indices
from qtgvqa.models.qtg.temporal import is_new
from support.commands import contents, qtgvqa
from support.datasets import HEADER, write_rows

FEATURES = np.random.default_rng(0).normal(size=(3, 40, 512)).astype(np.float32)[:, sample_indices(40)]


@pytest.fixture
def theirs(tmp_path):
    rows = [[n, f"{n}.mp4", "Is it wet?", "U", "Yes", "No", "", "", 0, key] for n, key in enumerate([7, 0, 30])]
    places = [
        "--cache",
        tmp_path / "cache",
        "--annotations",
        write_rows(tmp_path / "a.jsonl", rows, [*HEADER, "vid_id"]),
    ]

    def load(features=FEATURES, ids=(30, 7, 0), status=0, options=()):
        with h5py.File(tmp_path / "theirs.h5", "w") as file:
            file["appearance_features"], file["ids"] = features, ids
        return qtgvqa("cache", "import", tmp_path / "theirs.h5", *places, *options, status=status)

    return SimpleNamespace(places=places, load=load, cache=tmp_path / "cache")


def test_a_round_trip(theirs, tmp_path):
    assert "3 imported" in theirs.load().stdout
    assert "0 imported, 3 already" in theirs.load().stdout
    cache = FeatureCache(theirs.cache)
    np.testing.assert_array_equal(cache.frames("0.mp4"), FEATURES[1].astype(np.float16))
    indices = torch.tensor(np.array([cache.stacked_frame_indices(["0.mp4"])[0], sample_indices(40)])).flatten(1)
    assert torch.equal(*is_new(indices))
    with pytest.raises(NotCachedError, match="was imported"):
        cache.frame_count("0.mp4")
    export = ["cache", "export", *theirs.places, "--out", tmp_path / "ours.h5"]
    qtgvqa(*export)
    with h5py.File(tmp_path / "ours.h5") as file:
        assert (file["ids"][:].tolist(), file["appearance_features"].dtype) == ([0, 7, 30], np.float32)
        np.testing.assert_array_equal(file["appearance_features"], FEATURES[::-1].astype(np.float16))
    assert "exists" in qtgvqa(*export, status=2).stderr
    again = ["cache", "import", tmp_path / "ours.h5", *theirs.places, "--cache", tmp_path / "other"]
    assert "resize is squash-bicubic against crop" in qtgvqa(*again, "--resize", "crop", status=2).stderr


def test_a_corrected_file_replaces_what_it_brought(theirs):
    theirs.load()
    corrected = FEATURES * np.array([1, -1, 1], np.float32)[:, None, None, None]
    result = theirs.load(corrected)
    assert "1 imported, 2 already" in result.stdout
    assert "Replacing the features of 1 videos:\n  0.mp4" in result.stderr
    np.testing.assert_array_equal(FeatureCache(theirs.cache).frames("0.mp4"), corrected[1].astype(np.float16))


def test_another_file_replaces_features_only_when_asked(theirs, tmp_path):
    theirs.load()
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["appearance_features"], file["ids"] = -FEATURES, (30, 7, 0)
    command, before = ["cache", "import", tmp_path / "other.h5", *theirs.places], contents(theirs.cache)
    assert "other features than" in qtgvqa(*command, status=2).stderr
    assert contents(theirs.cache) == before
    assert "3 imported" in qtgvqa(*command, "--replace").stdout
    np.testing.assert_array_equal(FeatureCache(theirs.cache).frames("0.mp4"), -FEATURES[1].astype(np.float16))


def test_zeros_are_named_failures_and_the_rest_trains_without_videos(theirs, tmp_path):
    features = np.concatenate([FEATURES, FEATURES[:1]]) * np.array([0, 1, 1, 0])[:, None, None, None]
    assert "2.mp4: its entry in" in theirs.load(features, [30, 7, 0, 0], status=1).stderr
    assert (
        "0 embedded, 2 already"
        in qtgvqa("extract", *theirs.places, "--videos", tmp_path / "none", "--skip-missing").stdout
    )
    train = ["train", *theirs.places, "--run", tmp_path / "run", "--epochs", 1]
    assert "is all zeros" in qtgvqa(*train, status=2).stderr
    qtgvqa(*train, "--skip-missing")
    assert "2.mp4" in qtgvqa("cache", "export", *theirs.places, "--out", tmp_path / "ours.h5", status=2).stderr


def test_a_sheet_needs_only_its_video_column_and_vid_id(theirs, tmp_path):
    sheet = tmp_path / "own.csv"
    theirs.places[-1] = sheet
    sheet.write_text("clip,question,options,answer\nx,Wet?,Yes|No,No\n")
    assert "needs a column vid_id" in theirs.load(status=2).stderr
    sheet.write_text("clip,question,options,answer,vid_id\nx,Wet?,Yes|No,No,7\ny,Wet?,Yes|No,No,7\n")
    assert "line 3: vid_id 7 is y here, but x in" in theirs.load(status=2).stderr
    sheet.write_text("clip;question;options;answer;vid_id\nx;Wet?;Yes|No;No;7\ny;Wet?;Yes|No;No;30\n")
    theirs.load()
    np.testing.assert_array_equal(
        FeatureCache(theirs.cache).stacked_frames(["y", "x"]), FEATURES[:2].astype(np.float16)
    )


def test_the_file_does_not_pass_unasked_for_the_work_of_the_caches_own_recipe(theirs):
    theirs.load(options=["--resize", "crop"])
    assert "confirm that with --resize crop" in theirs.load(status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ({"features": FEATURES[..., :256]}, 2, "256 wide"),
        ({"features": FEATURES[:, 0]}, 2, "needs floats [videos, clips, frames, width]"),
        ({"ids": [1, 2, 3]}, 2, "none of its ids"),
        ({"ids": [7, 7, 0]}, 2, "rows 0 and 1 hold different features of 0.mp4"),
        ({"ids": [30, 7, 1]}, 1, "is missing"),
        ({"features": FEATURES * np.nan}, 1, "not finite"),
        (
            {"features": FEATURES * np.array([0.01, 1, 1])[:, None, None, None]},
            1,
            "scaled to length 1, unlike the others",
        ),
        ({"options": ["--frames", 4]}, 2, "has 8 clips of 16 frames"),
    ],
)
def test_a_doubtful_file(theirs, arguments, status, cause):
    assert cause in theirs.load(**arguments, status=status).stderr
