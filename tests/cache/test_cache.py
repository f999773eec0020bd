import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.cache import CacheError, CacheWriter, FeatureCache, NotCachedError
from qtgvqa.cache import writer as writer_module
from qtgvqa.cache.records import TextRecord, VideoRecord
from qtgvqa.features.sampling import sample_indices
from support.commands import contents
from support.datasets import FINGERPRINT, add_video, features, store


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "b/c.mp4", "é", "\udcff"]), st.integers(0, 99)), max_size=4),
    st.sampled_from(["hdf5", "zarr"]),
)
def test_the_latest_features_of_each_video_come_back(tmp_path_factory, extractions, format_name):
    path, latest = tmp_path_factory.mktemp("cache"), {}
    for videos in extractions:
        store(path, videos, format_name=format_name)
        latest |= videos
    cache = FeatureCache(path)
    assert cache.videos.keys() == latest.keys()
    names = [*reversed(latest), *latest]
    for name, stored in zip(names, cache.stacked_frames(names), strict=True):
        np.testing.assert_array_equal(stored, features(latest[name]))


def test_the_documented_interface(tmp_path):
    with CacheWriter(tmp_path, FINGERPRINT) as writer:
        add_video(writer, "a.mp4", features(0), frame_count=77)
        writer.add_text(TextRecord("A sentence.", False, "float32"), np.arange(4))
    cache = FeatureCache(str(tmp_path))
    np.testing.assert_array_equal(cache.frames("a.mp4"), features(0))
    np.testing.assert_array_equal(cache.frame_indices("a.mp4"), sample_indices(77))
    assert cache.frame_count("a.mp4") == 77
    assert cache.text("A sentence.").tolist() == [0, 1, 2, 3]
    for read in (cache.frames, cache.frame_count, cache.text):
        with pytest.raises(NotCachedError, match="'other' is not in the cache"):
            read("other")


def test_plain_h5py_reads_a_shard(tmp_path):
    store(tmp_path, {"a.mp4": 0, "b.mp4": 1})
    with h5py.File(next(tmp_path.glob("videos-*.h5"))) as shard:
        assert (shard.attrs["format_version"], json.loads(shard.attrs["fingerprint"])) == (1, FINGERPRINT)
        assert shard["key"].asstr()[:].tolist() == ["a.mp4", "b.mp4"]
        assert shard["features"].dtype == np.float16
        np.testing.assert_array_equal(shard["features"][1], features(1))


def test_a_cache_keeps_its_format(tmp_path):
    store(tmp_path, {"a": 0}, format_name="zarr")
    store(tmp_path, {"b": 0})
    assert len(list(tmp_path.glob("*.zarr.zip"))) == 2
    with pytest.raises(CacheError, match="is in zarr, not hdf5"):
        store(tmp_path, {"c": 0}, format_name="hdf5")


def test_a_job_that_repeats_anothers_work_changes_nothing(tmp_path):
    writers = [CacheWriter(tmp_path, FINGERPRINT) for _ in range(8)]
    for seed, writer in enumerate(writers):
        writer.add_video(VideoRecord("a", 40, 0, "float32", "stamp", "one file"), features(seed), sample_indices(40))
        writer.flush()
    np.testing.assert_array_equal(FeatureCache(tmp_path).frames("a"), features(0))


def test_of_two_files_stored_at_once_under_one_name_neither_counts(tmp_path):
    writers = [CacheWriter(tmp_path, FINGERPRINT) for _ in range(2)]
    for seed, writer in enumerate(writers):
        add_video(writer, "a", features(seed))
        writer.flush()
    assert "a" not in FeatureCache(tmp_path).videos
    assert "two different files" in FeatureCache(tmp_path).failures["a"].cause
    store(tmp_path, {"a": 1})
    np.testing.assert_array_equal(FeatureCache(tmp_path).frames("a"), features(1))


def test_a_retired_video_is_gone_until_it_is_stored_again(tmp_path):
    store(tmp_path, {"a": 0})
    with CacheWriter(tmp_path, FINGERPRINT) as writer:
        writer.retire_video("a", "the file is empty")
    assert FeatureCache(tmp_path).failures["a"].cause == "the file is empty"
    with pytest.raises(NotCachedError):
        FeatureCache(tmp_path).frames("a")
    store(tmp_path, {"a": 1})
    np.testing.assert_array_equal(FeatureCache(tmp_path).frames("a"), features(1))


def test_fingerprints_are_never_mixed(tmp_path):
    other = FINGERPRINT | {"resize": "crop"}
    store(tmp_path / "one", {"a": 0})
    with pytest.raises(CacheError, match="resize is none against crop"):
        store(tmp_path / "one", {"b": 0}, other)
    store(tmp_path / "two", {"b": 0}, other)
    shard = next((tmp_path / "two").iterdir())
    shard.rename(tmp_path / "one" / shard.name)
    with pytest.raises(CacheError, match="different kinds of features: resize"):
        FeatureCache(tmp_path / "one")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(features(0).tobytes()[:8], bytes(8)),
        lambda content: content.replace(b"first.mp4", b"wrong.mp4"),
    ],
)
def test_damage_is_refused_and_the_shard_named(tmp_path, damage):
    store(tmp_path, {"first.mp4": 0})
    [shard] = tmp_path.iterdir()
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(CacheError, match=f"{shard.name}: the shard is damaged"):
        FeatureCache(tmp_path).frames("first.mp4")


def test_work_is_saved_as_time_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "_MAX_UNSAVED_SECONDS", 0)
    with CacheWriter(tmp_path, FINGERPRINT) as writer:
        add_video(writer, "a", features(0))
        assert "a" in FeatureCache(tmp_path).videos


@pytest.mark.parametrize("format_name", ["hdf5", "zarr"])
def test_a_full_disk_leaves_the_cache_as_it_was(disk, format_name):
    store(disk.path / "cache", {"a": 0}, format_name=format_name)
    before = contents(disk.path / "cache")
    disk.fill(4096)
    with pytest.raises(OSError, match=r"No space left.*videos-"):
        store(disk.path / "cache", {"b": 0, "c": 1})
    assert contents(disk.path / "cache") == before
