"""Stage one on real video files."""

import json
import shutil

import numpy as np
import pytest
import torch

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.features.clip import backbone
from qtgvqa.features.clip.weights import download_weights
from qtgvqa.pipeline.common import recipe
from qtgvqa.pipeline.extract import extract
from qtgvqa.pipeline.extraction import embedding
from support import victim
from support.commands import qtgvqa
from support.datasets import write_rows
from support.videos import write_video


@pytest.fixture(autouse=True)
def default_backbone(request, monkeypatch, tiny_backbone):
    """It is the tiny one, except in a test that asks for `clip`."""
    if "clip" not in request.fixturenames:
        monkeypatch.setattr(recipe, "find_backbone", lambda *_: backbone.find_backbone(tiny_backbone))


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "videos/a.mp4", 3)
    write_video(tmp_path / "videos/sub/b c.mkv", 2, first=341)
    return tmp_path / "videos"


def test_a_rerun_does_only_what_changed(videos, tmp_path):
    def counts(*rows):
        result = extract(videos, tmp_path / "cache", [write_rows(tmp_path / "a.jsonl", rows)])
        assert not result.failures
        return result.new_videos, result.new_sentences, result.cut_sentences

    first = [0, "a.mp4", "Is it wet?", "U", "Yes", "", "No", "", 0]
    second = [1, "sub/b c.mkv", "Is it wet?", "U", "Yes", "very " * 80, "", "", 0]
    assert counts(first) == (1, 7, 0)
    before = FeatureCache(tmp_path / "cache")
    assert before.sentences.keys() == {
        "Is it wet?",
        "Yes",
        "No",
        "It is wet.",
        "It is not wet.",
        "Is it wet? Yes",
        "Is it wet? No",
    }
    assert counts(first, second) == (1, 2, 2)

    shutil.copy(videos / "a.mp4", tmp_path / "copy")
    (tmp_path / "copy").replace(videos / "a.mp4")
    assert counts(first, second) == (0, 0, 2)
    write_video(videos / "a.mp4", 4, first=682)
    assert counts(first, second) == (1, 0, 2)
    after = FeatureCache(tmp_path / "cache")
    assert (before.frame_count("a.mp4"), after.frame_count("a.mp4")) == (3, 4)
    assert not np.allclose(before.frames("a.mp4"), after.frames("a.mp4"), atol=0.05)
    shutil.rmtree(videos)
    assert counts(first, second) == (0, 0, 2)


@pytest.mark.usefixtures("clip")
def test_an_unreadable_video_is_named_and_never_stored(videos, tmp_path):
    (videos / "empty.mp4").touch()
    (videos / "text.mp4").write_text("not a video at all")
    names = ["empty.mp4", "a.mp4", "text.mp4", "gone.mp4", "sub/b c.mkv"]
    rows = [[n, name, "Is it wet?", "U", "Yes", "No", "", "", 0] for n, name in enumerate(names)]
    command = ["--cache", tmp_path / "cache", "--annotations", write_rows(tmp_path / "a.jsonl", rows)]
    message = qtgvqa("extract", "--videos", videos, *command, status=1).stderr
    for line in ("empty.mp4: the file is empty", "text.mp4: it is not a video", "gone.mp4: no such file"):
        assert line in message
    cache = FeatureCache(tmp_path / "cache")
    assert cache.videos.keys() == {"a.mp4", "sub/b c.mkv"}
    assert np.linalg.norm(cache.stacked_frames(list(cache.videos)).astype(float), axis=-1).min() > 5

    (videos / "a.mp4").write_bytes(b"")
    qtgvqa("extract", "--videos", videos, *command, status=1)
    assert "a.mp4: the file is empty" in qtgvqa("train", "--run", tmp_path / "run", *command, status=2).stderr


def test_parts_add_up_to_the_whole(videos, tmp_path):
    rows = [[n, name, f"Is it {n}?", "U", "Yes", "No", "", "", 0] for n, name in enumerate(["a.mp4", "sub/b c.mkv"])]
    files = [write_rows(tmp_path / "a.jsonl", rows)]
    parts = [extract(videos, tmp_path / "cache", files, part=(index, 3)) for index in range(3)]
    assert [part.new_videos for part in parts] == [1, 1, 0]
    whole = extract(videos, tmp_path / "cache", files)
    assert (whole.new_videos, whole.new_sentences) == (0, 0)
    assert whole.cached_sentences == sum(part.new_sentences for part in parts)


def test_parts_at_once_twice_and_with_another_count_give_the_right_cache(tmp_path, tiny_backbone):
    for number in range(6):
        write_video(tmp_path / f"videos/{number}.mp4", 2, first=170 * number)
    command = ["extract", "--videos", tmp_path / "videos", "--backbone", tiny_backbone, "--workers", 1, "--cache"]
    jobs = [victim.start(*command, tmp_path / "parts", "--part", part) for part in ("0/2", "0/2", "1/3")]
    for job in jobs:
        job.join()
    assert [job.exitcode for job in jobs] == [0, 0, 0]
    assert "2 embedded, 1 already" in qtgvqa(*command, tmp_path / "parts", "--part", "1/2").stdout
    qtgvqa(*command, tmp_path / "whole")
    parts, whole = FeatureCache(tmp_path / "parts"), FeatureCache(tmp_path / "whole")
    assert parts.videos == whole.videos
    np.testing.assert_allclose(*(cache.stacked_frames(list(whole.videos)) for cache in (parts, whole)), atol=0.05)


def test_only_what_a_dropped_shard_held_is_redone(videos, tmp_path):
    for index in range(2):
        extract(videos, tmp_path / "cache", part=(index, 2), format="zarr")
    min((tmp_path / "cache").glob("videos-*")).write_bytes(b"lost")
    command = ["extract", "--videos", videos, "--cache", tmp_path / "cache"]
    assert "cache verify --drop" in qtgvqa(*command, status=2).stderr
    qtgvqa("cache", "verify", "--cache", tmp_path / "cache", "--drop")
    assert "1 embedded, 1 already" in qtgvqa(*command).stdout


def test_losing_the_list_of_replaced_videos_does_not_bring_back_their_features(videos, tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [[0, "a.mp4", "Is it wet?", "U", "Yes", "No", "", "", 0]])
    places = ["--cache", tmp_path / "cache", "--annotations", file]
    qtgvqa("extract", "--videos", videos, *places)
    (videos / "a.mp4").write_bytes(b"")
    qtgvqa("extract", "--videos", videos, *places, status=1)
    next((tmp_path / "cache").glob("failures-*")).write_bytes(b"lost")
    qtgvqa("cache", "verify", "--cache", tmp_path / "cache", "--drop")
    assert "may be outdated" in qtgvqa("train", *places, "--run", tmp_path / "run", status=2).stderr
    extract(videos, tmp_path / "cache", part=(2, 3))
    assert "a.mp4: its file was replaced" in qtgvqa("train", *places, "--run", tmp_path / "run", status=2).stderr


def test_ctrl_c_saves_what_is_done(videos, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(embedding, "_store_sentences", interrupt)
    file = write_rows(tmp_path / "a.jsonl", [[0, "a.mp4", "Is it wet?", "U", "Yes", "No", "", "", 0]])
    qtgvqa("extract", "--videos", videos, "--cache", tmp_path / "cache", "--annotations", file, status=1)
    assert FeatureCache(tmp_path / "cache").videos.keys() == {"a.mp4"}


def test_fp32_redoes_what_was_stored_with_less(videos, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        # Only the label is lowered, since not every processor can compute in bfloat16.
        add_video = CacheWriter.add_video
        patch.setattr(CacheWriter, "add_video", lambda w, r, *a: add_video(w, r._replace(precision="bfloat16"), *a))
        extract(videos, tmp_path / "cache")
    assert [extract(videos, tmp_path / "cache", precision=p).new_videos for p in ("fp32", "fp32", "auto")] == [2, 0, 0]


@pytest.mark.usefixtures("clip")
def test_local_weights_need_no_download_and_others_do_not_mix(videos, tmp_path, monkeypatch):
    command = ["extract", "--videos", videos, "--cache", tmp_path / "cache"]
    monkeypatch.delattr(backbone, "download_weights")
    qtgvqa(*command, "--weights", download_weights())
    assert "0 embedded, 2 already" in qtgvqa(*command).stdout
    (tmp_path / "other.safetensors").write_bytes(b"other")
    assert "weights_sha256" in qtgvqa(*command, "--weights", tmp_path / "other.safetensors", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--part", "2/2"], "I from 0 to N-1"),
        (["--videos", "nowhere"], "nowhere: No such file"),
        (["--weights", "nowhere"], "nowhere: No such file"),
        (["--annotations", "nowhere"], "nowhere: No such file"),
    ],
)
@pytest.mark.usefixtures("clip")
def test_bad_usage(videos, tmp_path, arguments, cause):
    assert cause in qtgvqa("extract", "--videos", videos, "--cache", tmp_path / "c", *arguments, status=2).stderr


@pytest.mark.parametrize(("folder", "mean_bound", "frame_bound"), [("street", 0.9995, 0.99), ("awkward", 0.985, 0.985)])
@pytest.mark.usefixtures("clip")
def test_default_features_equal_openais_own_code(reference_data, tmp_path, folder, mean_bound, frame_bound):
    qtgvqa("extract", "--videos", reference_data / folder, "--cache", tmp_path)
    cache, golden = FeatureCache(tmp_path), np.load(reference_data / "golden/frames.npz")
    counts = json.loads((reference_data / "golden/frame_counts.json").read_text())
    for file in (reference_data / folder).iterdir():
        assert cache.frame_count(file.name) == counts[file.name], file.name
        cosines = torch.cosine_similarity(
            torch.tensor(cache.frames(file.name)), torch.tensor(golden[file.name]).float(), -1
        )
        assert cosines.mean() >= mean_bound, file.name
        assert cosines.min() >= frame_bound, file.name
