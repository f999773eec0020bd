import json
import shutil
import subprocess
from random import Random

import h5py
import numpy as np
import pytest

from qtgvqa.cache import CacheError, CacheWriter, FeatureCache, shard
from qtgvqa.cache.maintenance import convert, verify
from qtgvqa.features.sampling import sample_indices
from support.commands import EXECUTABLE, REPOSITORY, contents, qtgvqa
from support.datasets import FINGERPRINT, add_video, features, store
from support.runs import assert_same_run


@pytest.fixture(params=["hdf5", "zarr"])
def format_name(request):
    return request.param


def spoil(path, seed):
    """Zero some of a video's features, in whichever shard holds them."""
    [target] = [file for file in path.iterdir() if features(seed).tobytes() in file.read_bytes()]
    target.write_bytes(target.read_bytes().replace(features(seed).tobytes()[:8], bytes(8)))
    return target


def test_a_round_trip_gives_the_same_shards_and_the_same_run(toy, tmp_path):
    qtgvqa(*toy.train_command)
    assert "in zarr" in qtgvqa("cache", "convert", "--cache", toy.cache, "--out", tmp_path / "zarr").stdout
    qtgvqa("cache", "convert", "--cache", tmp_path / "zarr", "--out", tmp_path / "back")
    assert contents(tmp_path / "back") == contents(toy.cache)
    assert "already finished" in qtgvqa(*toy.train_command, "--cache", tmp_path / "zarr").stderr
    qtgvqa(*toy.train_command, "--cache", tmp_path / "zarr", "--run", tmp_path / "second")
    assert_same_run(tmp_path / "second", toy.run)


def test_half_a_conversion_has_nothing_outdated_and_goes_on(tmp_path, format_name):
    source, out = tmp_path / "source", tmp_path / "out"
    store(source, {"a": 0, "b": 1}, format_name=format_name)
    store(source, {"a": 2})
    convert(source, out, progress=lambda shards: shards[1:2])
    assert FeatureCache(out).videos.keys() == {"b"}
    convert(source, out)
    np.testing.assert_array_equal(FeatureCache(out).stacked_frames(["a", "b"]), [features(2), features(1)])


def test_a_conversion_redoes_a_damaged_copy(tmp_path):
    store(tmp_path / "source", {"a": 0})
    convert(tmp_path / "source", tmp_path / "out")
    next((tmp_path / "out").iterdir()).write_bytes(b"")
    convert(tmp_path / "source", tmp_path / "out")
    np.testing.assert_array_equal(FeatureCache(tmp_path / "out").frames("a"), features(0))


def test_conversion_never_merges_two_caches(tmp_path):
    for name in ("one", "two"):
        store(tmp_path / name, {"a": 0})
    for out in ("one", "two"):
        with pytest.raises(CacheError, match="already holds a cache"):
            convert(tmp_path / "one", tmp_path / out)


def test_info(toy):
    summary = json.loads(qtgvqa("cache", "info", "--cache", toy.cache, "--json").stdout)
    assert (summary["format"], summary["videos"], summary["sentences"], summary["shards"]) == ("hdf5", 63, 17, 2)
    assert summary["fingerprint"] == FINGERPRINT
    assert "Videos: 63 (63 in float32)" in qtgvqa("cache", "info", "--cache", toy.cache).stdout


def test_verify_names_and_drops_just_the_damaged_shards(tmp_path, format_name):
    for seed, name in enumerate("abc"):
        store(tmp_path, {name: seed}, format_name=format_name)
    assert "3 intact, 0 damaged" in qtgvqa("cache", "verify", "--cache", tmp_path).stdout
    flipped, cut = spoil(tmp_path, 0), max(tmp_path.iterdir())
    cut.write_bytes(b"")
    before = contents(tmp_path)
    output = qtgvqa("cache", "verify", "--cache", tmp_path, status=1).stdout
    assert (flipped.name in output, cut.name in output, contents(tmp_path)) == (True, True, before)
    qtgvqa("cache", "verify", "--cache", tmp_path, "--drop")
    assert FeatureCache(tmp_path).videos.keys() == {"b"}
    assert len(list(tmp_path.glob("*.damaged"))) == 2


def test_one_bad_row_costs_one_video(tmp_path, format_name):
    videos = np.random.default_rng(0).normal(size=(45, 8, 16, 512)).astype(np.float16)
    with CacheWriter(tmp_path, FINGERPRINT, format_name) as writer:
        for number, video in enumerate(videos):
            add_video(writer, str(number), video)
    [path], origins = tmp_path.iterdir(), FeatureCache(tmp_path).origins(["0"], [])
    path.write_bytes(path.read_bytes().replace(videos[7].tobytes()[:8], bytes(8)))
    shown = qtgvqa("cache", "verify", "--cache", tmp_path, "--drop").stdout
    cache, sound = FeatureCache(tmp_path), [number for number in range(45) if number != 7]
    assert list(map(int, cache.videos)) == sound
    np.testing.assert_array_equal(cache.stacked_frames(list(cache.videos)), videos[sound])
    assert cache.origins(["0"], []) == origins
    assert "except for 44 sound rows" in shown
    assert not verify(tmp_path).damaged


def test_sound_rows_are_saved_from_behind_a_broken_seal(tmp_path):
    store(tmp_path, {"a": 0, "b": 1})
    [path] = tmp_path.iterdir()
    indices = sample_indices(40).tobytes()
    path.write_bytes(path.read_bytes().replace(indices, b"\1" * len(indices), 1))
    assert verify(tmp_path, drop=True).saved_rows == 1
    assert FeatureCache(tmp_path).videos.keys() == {"b"}


def test_a_shard_from_before_the_seal_cannot_hang_a_command(tmp_path):
    cache = shutil.copytree(REPOSITORY / "tests/stored/format-1/cache", tmp_path / "cache")
    [path] = cache.glob("text-*")
    content = bytearray(path.read_bytes())
    content[content.index(b"GCOL") + 25] ^= 8  # in the size of the first string on HDF5's heap
    path.write_bytes(content)
    command = [EXECUTABLE, "cache", "verify", "--cache", cache, "--drop"]
    assert "1 intact, 1 damaged" in subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    path.write_bytes(content)
    with pytest.raises(CacheError, match="hang or crash"):
        FeatureCache(cache)


def test_losing_a_replaced_videos_features_does_not_bring_back_the_old_ones(tmp_path):
    store(tmp_path, {"a": 0})
    store(tmp_path, {"a": 1})
    spoil(tmp_path, 1)
    verify(tmp_path, drop=True)
    assert "was replaced" in FeatureCache(tmp_path).failures["a"].cause


def test_a_shard_from_the_future_or_out_of_reach_is_never_dropped(tmp_path, monkeypatch, format_name):
    with monkeypatch.context() as patch:
        patch.setattr(shard, "FORMAT_VERSION", 99)
        store(tmp_path, {"a": 0}, format_name=format_name)
    assert "format version 99" in qtgvqa("cache", "verify", "--cache", tmp_path, "--drop", status=2).stderr
    [path] = tmp_path.iterdir()
    path.unlink()
    path.symlink_to("unmounted")
    assert "cannot read this shard" in qtgvqa("cache", "verify", "--cache", tmp_path, "--drop", status=2).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path, format_name):
    rng, videos = Random(0), {"a.mp4": 0, "b.mp4": 1}
    store(tmp_path / "clean", videos, format_name=format_name)
    clean, [path] = FeatureCache(tmp_path / "clean"), shutil.copytree(tmp_path / "clean", tmp_path / "c").iterdir()
    content, refusals = path.read_bytes(), 0
    for _ in range(200):
        at = rng.randrange(len(content))
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :])
        try:
            cache = FeatureCache(path.parent)
            frames, indices = cache.stacked_frames(list(videos)), cache.stacked_frame_indices(list(videos))
        except CacheError:
            refusals += 1
            continue
        assert cache.videos == clean.videos
        np.testing.assert_array_equal(frames, clean.stacked_frames(list(videos)))
        np.testing.assert_array_equal(indices, clean.stacked_frame_indices(list(videos)))
    assert refusals > 20


def test_the_hdf5_library_never_sees_a_damaged_structure(tmp_path, monkeypatch):
    store(tmp_path, {"a.mp4": 0})
    [path] = tmp_path.iterdir()
    content = path.read_bytes()
    start = content.index(features(0).tobytes())
    monkeypatch.delattr(h5py, "File")
    for at in [*range(512, start, 7), *range(start + features(0).nbytes, len(content), 7)]:
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        with pytest.raises(CacheError, match="its structure fails its checksum"):
            FeatureCache(tmp_path)
