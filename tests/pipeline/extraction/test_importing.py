"""Features that other tools wrote."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.cache import FeatureCache
from qtgvqa.features.sampling import Sampling, sample_indices
from qtgvqa.pipeline.ask import Answerer
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.recipe import recipe_of
from qtgvqa.pipeline.extract import extract
from qtgvqa.pipeline.extraction.feature_arrays import spread
from support.commands import contents, qtgvqa
from support.videos import write_video


def rows(seed, *shape, width=512):
    """Exact in every type of float."""
    return np.random.default_rng(seed).integers(-64, 64, (*shape, width)).astype(np.float32) / 64


def unit(values):
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


@pytest.fixture
def theirs(tmp_path):
    folder, sheet, cache = tmp_path / "theirs", tmp_path / "a.csv", tmp_path / "cache"
    folder.mkdir()

    def save(**arrays):
        for name, values in arrays.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{name}.npy", values)

    def load(videos, *options, source=folder, status=0):
        sheet.write_text("video,question,options,answer\n" + "".join(f"{v},Wet?,Yes|No,No\n" for v in videos.split()))
        return qtgvqa("cache", "import", source, "--cache", cache, "--annotations", sheet, *options, status=status)

    def stored(video):
        return FeatureCache(cache).frames(video).reshape(128, -1)

    return SimpleNamespace(folder=folder, sheet=sheet, cache=cache, save=save, load=load, stored=stored)


def test_a_folder_of_every_kind_of_file_and_shape(theirs):
    theirs.save(**{"a": rows(0, 32), "x/y/b.MP4": rows(1), "c": rows(2, 1, 4, 8), "unasked": rows(3, 2)})
    np.savez_compressed(theirs.folder / "d.npz", features=rows(4, 256).astype(np.float64))
    torch.save(torch.tensor(rows(5, 32, 1)).bfloat16().requires_grad_(), theirs.folder / "e.pt")
    torch.save({"clip": torch.tensor(rows(6, 128)).half(), "fps": 2}, theirs.folder / "f.1.pt")
    videos = "a.mp4 b.mp4 day/c d e f.1"
    assert "Passing over 1 arrays" in theirs.load(videos).stderr
    expected = [rows(0, 32), rows(1, 1), rows(2, 32), rows(4, 128, 2).mean(1), rows(5, 32), rows(6, 128)]
    for video, values in zip(videos.split(), expected, strict=True):
        np.testing.assert_array_equal(theirs.stored(video), values.repeat(128 // len(values), 0), video)
    assert FeatureCache(theirs.cache).stacked_frame_indices(["a.mp4"]).ravel().tolist() == [n // 4 for n in range(128)]

    theirs.save(a=rows(9, 128))
    assert "1 imported, 5 already" in theirs.load(videos).stdout
    np.testing.assert_array_equal(theirs.stored("a.mp4"), rows(9, 128))


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".pt"])
def test_one_file_with_a_key_for_each_video(theirs, tmp_path, suffix):
    arrays, path = {"day/a.mp4": rows(0, 128), "b": rows(1, 128)}, tmp_path / f"all{suffix}"
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif suffix == ".npz":
        np.savez(path, **arrays)
    else:
        torch.save({name: torch.tensor(values) for name, values in arrays.items()}, path)
    theirs.load("a b.avi", source=path)
    np.testing.assert_array_equal([theirs.stored("a"), theirs.stored("b.avi")], list(arrays.values()))


def test_a_key_chooses_among_several_arrays(theirs, tmp_path):
    np.savez(theirs.folder / "a.npz", clip=rows(0, 128), audio=rows(1, 128))
    assert "a.npz has several arrays: clip, audio" in theirs.load("a", status=1).stderr
    theirs.load("a", "--key", "clip", source=theirs.folder / "a.npz")
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["b/audio"], file["b/clip"] = rows(2, 128), rows(3, 128)
    assert "choose one with --key" in theirs.load("b", source=tmp_path / "all.h5", status=2).stderr
    theirs.load("b", "--key", "clip", source=tmp_path / "all.h5")
    np.testing.assert_array_equal([theirs.stored("a"), theirs.stored("b")], [rows(0, 128), rows(3, 128)])


@given(st.integers(1, 300), st.integers(1, 8), st.integers(1, 16))
def test_every_row_counts_in_order_and_about_equally(length, clips, frames):
    weights = spread(np.eye(length, dtype=np.float32), Sampling(clips, frames)).reshape(-1, length).astype(float)
    np.testing.assert_allclose(weights.sum(1), 1, atol=0.001)
    assert 0 < weights.sum(0).max() <= 2.01 * weights.sum(0).min()
    assert (np.diff(weights.nonzero()[1]) >= 0).all()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_each_bad_entry_is_named_and_the_rest_is_imported(theirs, tmp_path):
    sound = rows(0, 3)
    theirs.save(good=sound, fine=sound, narrow=sound[:, :9], nan=sound * np.nan, zero=sound * 0, unit=unit(sound))
    theirs.save(padded=np.pad(sound, ((0, 2), (0, 0))), whole=sound.astype(int), empty=sound[:0], deep=rows(0, 2, 2, 2))
    theirs.save(**{"x/twice": sound, "y/twice": sound, "shared": sound, "other.avi": sound, "cut": sound})
    theirs.save(objects=np.array([Trap(tmp_path / "sprung")]))
    (theirs.folder / "cut.npy").write_bytes((theirs.folder / "cut.npy").read_bytes()[:999])
    (theirs.folder / "pickled.npy").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    torch.save(Trap(tmp_path / "sprung"), theirs.folder / "code.pt")
    torch.save([torch.ones(512)], theirs.folder / "list.pt")
    causes = {
        "narrow": "narrow.npy is 9 wide, not 512",
        "nan.mp4": "not finite",
        "zero": "is all zeros",
        "unit": "scaled to length 1, unlike the others",
        "padded": "all zeros, from row 3 on",
        "whole": "holds int64",
        "empty": "has the shape [0, 512]",
        "deep": "has the shape [2, 2, 2, 512]",
        "twice": "could also be",
        "train/shared": "could also be that of test/shared",
        "test/shared": "could also be that of train/shared",
        "other.mp4": "is missing",
        "cut": "cut.npy cannot be read",
        "objects": "Python objects",
        "pickled": "Python objects",
        "code": "Python objects",
        "list": "holds a list",
    }
    theirs.load(" ".join(["good", "fine", *causes]), status=1)
    cache = FeatureCache(theirs.cache)
    assert cache.videos.keys() == {"good", "fine"}
    for video, cause in causes.items():
        assert cause in cache.failures[video].cause
    assert not (tmp_path / "sprung").exists()


def test_a_source_that_fits_nothing_begins_no_cache(theirs):
    assert "holds no .npy" in theirs.load("a", status=2).stderr
    theirs.save(a=rows(0, 3, width=768))
    assert "--backbone" in theirs.load("a", status=2).stderr
    assert "none of its arrays is named after a video" in theirs.load("b", status=2).stderr
    theirs.sheet.write_text("video,start,end,question,options\na,1,2,Wet?,Yes|No\n")
    command = ["cache", "import", theirs.folder, "--cache", theirs.cache, "--annotations", theirs.sheet]
    assert "line 2: asks about a segment of a" in qtgvqa(*command, status=2).stderr
    assert not theirs.cache.exists()


def test_a_new_cache_takes_the_arrays_clips_and_later_imports_take_the_caches(theirs):
    theirs.save(a=rows(0, 4, 2), b=rows(1, 4))
    theirs.load("a")
    theirs.load("b")
    stored = FeatureCache(theirs.cache).stacked_frames(["a", "b"])
    np.testing.assert_array_equal(stored, [rows(0, 4, 2), rows(1, 4, 1).repeat(2, 1)])


def test_only_features_like_extracted_ones_join_those(theirs, tmp_path, tiny_backbone):
    write_video(tmp_path / "videos/a.mp4", 2)
    extract(tmp_path / "videos", theirs.cache, backbone=tiny_backbone, workers=1)
    theirs.save(b=rows(0, 300, width=48), c=unit(rows(1, 300, width=48)))
    before = contents(theirs.cache)
    assert "add --as-extracted" in theirs.load("b", status=2).stderr
    assert "normalised features" in theirs.load("c", status=2).stderr
    assert "are normalised" in theirs.load("c", "--as-extracted", status=2).stderr
    assert contents(theirs.cache) == before
    theirs.load("b", "--as-extracted")
    np.testing.assert_array_equal(theirs.stored("b"), rows(0, 300, width=48)[sample_indices(300).ravel()])


def test_another_tools_cache_gets_sentences_and_trains_but_takes_no_video(theirs, tmp_path, tiny_backbone):
    theirs.save(a=unit(rows(0, 5, width=48)), b=unit(rows(1, 9, width=48)), raw=rows(2, 5, width=48))
    theirs.load("a b", "--backbone", tiny_backbone, "--frames", 2)
    assert "never mixed" in theirs.load("raw", status=2).stderr
    theirs.load("a b new", "--skip-missing")
    video = write_video(tmp_path / "videos/new.mp4", 2)
    result = extract(tmp_path / "videos", theirs.cache, [theirs.sheet], precision="fp32", workers=1)
    assert (result.new_videos, result.cached_videos, list(result.failures)) == (0, 2, ["new"])
    assert "Wet?" in FeatureCache(theirs.cache).sentences

    weights = Path(tiny_backbone.removeprefix("local-dir:"), "open_clip_model.safetensors")
    assert recipe_of(FeatureCache(theirs.cache).fingerprint, weights).backbone.width == 48  # as text tuning asks
    train = ["train", "--annotations", theirs.sheet, "--cache", theirs.cache, "--run", tmp_path / "run", "--model=clip"]
    assert "Run `qtgvqa cache import`" in qtgvqa(*train, status=2).stderr
    qtgvqa(*train, "--skip-missing", "--set=val_share=0")
    with pytest.raises(InputError, match="cannot embed a video to match"):
        Answerer(tmp_path / "run", weights=weights).ask(video, "Wet?", ["Yes", "No"])
