"""Real signals and real disks."""

import json
import shutil
import signal
import subprocess
from itertools import count
from random import Random

import numpy as np
import psutil
import pytest

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.maintenance import verify
from qtgvqa.pipeline import evaluate
from qtgvqa.pipeline.runs.folder import RunFolder
from support import victim
from support.backbones import write_backbone
from support.commands import EXECUTABLE, contents, qtgvqa, wait_until
from support.datasets import write_rows
from support.runs import assert_same_run
from support.videos import write_video

TRAINING_KILLS, EXTRACTION_KILLS, EVALUATION_KILLS = 40, 8, 6


def test_training_killed_at_random_moments_ends_as_an_undisturbed_run(toy, tmp_path):
    rng, kills, command = Random(0), 0, [*toy.train_command, "--epochs", 12]
    qtgvqa(*command)
    qtgvqa(*toy.eval_command)
    epoch_seconds = np.median([epoch["seconds"] for epoch in RunFolder(toy.run).read_history()])
    for attempt in count():
        run = tmp_path / f"killed-{attempt}"
        while True:
            # The delay counts from the lock's making, which is where a command starts to write.
            (run / ".lock").unlink(missing_ok=True)
            delay = rng.uniform(0, 4 * epoch_seconds + 0.05)
            if not victim.run_and_kill([*command, "--run", run], delay, (run / ".lock").exists):
                break
            kills += 1
        assert_same_run(run, toy.run)
        assert not list(run.glob(".*.tmp"))
        qtgvqa(*toy.eval_command, "--run", run)
        assert (run / "predictions.csv").read_bytes() == (toy.run / "predictions.csv").read_bytes()
        if kills >= TRAINING_KILLS:
            break


def test_a_killed_evaluation_never_leaves_results_of_two_files(toy):
    rng = Random(0)
    qtgvqa(*toy.train_command)
    qtgvqa(*toy.eval_command)
    first = (toy.run / "predictions.csv").read_bytes()
    for attempt in range(EVALUATION_KILLS):
        (toy.run / ".lock").unlink(missing_ok=True)
        command = [*toy.eval_command, "--annotations", (toy.train, toy.test)[attempt % 2]]
        victim.run_and_kill(command, rng.uniform(0, 0.01), (toy.run / ".lock").exists)
        counts = set()
        if (toy.run / "predictions.csv").exists():
            counts.add(len((toy.run / "predictions.csv").read_text().splitlines()) - 1)
        if (toy.run / "metrics.json").exists():
            counts.add(2 * json.loads((toy.run / "metrics.json").read_text())["per_type"]["coin"]["count"])
        assert counts in (set(), {36}, {90})
        # Results leave the folder only once they are safe in earlier/.
        assert first in [path.read_bytes() for path in toy.run.rglob("predictions.csv")]


@pytest.fixture
def extraction(tmp_path):
    """The command, less its cache. The backbone is a tiny one."""
    names = [write_video(tmp_path / f"videos/{n}.mp4", 8, first=16 * n).name for n in range(36)]
    rows = [[n, name, f"Is it {n}?", "U", "Yes", "No", "", "", 0] for n, name in enumerate(names)]
    inputs = ["--videos", tmp_path / "videos", "--annotations", write_rows(tmp_path / "a.jsonl", rows)]
    return ["extract", *inputs, "--backbone", write_backbone(tmp_path / "backbone"), "--workers", "1"]


def test_extraction_killed_at_random_moments_keeps_what_it_saved(extraction, tmp_path):
    rng, kills = Random(0), 0
    qtgvqa(*extraction, "--cache", tmp_path / "undisturbed")
    expected = FeatureCache(tmp_path / "undisturbed")
    for attempt in count():
        path = tmp_path / f"killed-{attempt}"
        path.mkdir()
        command = [*extraction, "--cache", path, "--format", ("zarr", "hdf5")[attempt % 2]]
        while kills < EXTRACTION_KILLS * (attempt + 1) / 2:
            saved = set(path.glob("videos-*"))
            if not victim.run_and_kill(command, rng.uniform(0, 0.03), lambda: set(path.glob("videos-*")) != saved):  # noqa: B023
                break
            assert saved < set(path.glob("videos-*"))
            # A kill counts only if it fell into the work.
            if len(FeatureCache(path).videos) == len(expected.videos):
                break
            kills += 1
        qtgvqa(*command)
        cache = FeatureCache(path)
        assert not verify(path).damaged
        records = sum(len(shard.records) for shard in cache.shards)
        assert records == len(expected.videos) + len(expected.sources) + len(expected.sentences)
        for keys, read in (
            (expected.videos, FeatureCache.stacked_frames),
            (expected.sentences, FeatureCache.stacked_text),
        ):
            np.testing.assert_allclose(read(cache, list(keys)), read(expected, list(keys)), atol=0.05)
        if kills >= EXTRACTION_KILLS:
            break


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_extraction_leaves_no_worker(extraction, tmp_path, stop):
    command = [EXECUTABLE, *extraction, "--cache", tmp_path / "cache"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Embedding on" in line for line in process.stderr)
        workers = psutil.Process(process.pid).children()
        process.send_signal(stop)
        messages = process.stderr.read()
    assert workers
    wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 20)
    if stop != signal.SIGKILL:
        assert (process.returncode, messages.splitlines()[-1]) == (1, "Stopped. The same command goes on from here.")
        assert "Traceback" not in messages


def test_a_full_disk_at_any_point_harms_no_run(toy, disk):
    qtgvqa(*toy.train_command)
    command = [*toy.train_command, "--run", disk.path / "run"]
    checkpoint_bytes = (toy.run / "last.pt").stat().st_size
    for spare_bytes in (0, 4096, 8192, 12_288, checkpoint_bytes + 8192, checkpoint_bytes // 2):
        disk.fill(spare_bytes)
        assert f"{disk.path}/run" in (message := qtgvqa(*command, status=1).stderr.splitlines()[-1])
        assert message.endswith("No space left on device")
    disk.free()
    qtgvqa(*command)
    assert_same_run(disk.path / "run", toy.run)

    qtgvqa(*toy.eval_command, "--run", disk.path / "run")
    before = contents(disk.path / "run")
    disk.fill(8192)
    assert (
        "No space" in qtgvqa(*toy.eval_command, "--run", disk.path / "run", "--annotations", toy.train, status=1).stderr
    )
    assert contents(disk.path / "run") == before


def test_read_only_folders_can_be_read_and_refuse_writing(toy, disk, extraction, tmp_path):
    qtgvqa(*toy.train_command)
    cache, run = (shutil.copytree(folder, disk.path / folder.name) for folder in (toy.cache, toy.run))
    (disk.path / "empty").mkdir()
    disk.make_read_only()
    qtgvqa(*toy.train_command, "--cache", cache, "--run", tmp_path / "second")
    assert_same_run(tmp_path / "second", toy.run)
    qtgvqa(*toy.eval_command, "--cache", cache, "--run", run, "--out", tmp_path / "out")
    qtgvqa("cache", "verify", "--cache", cache)
    for command in ([*toy.train_command, "--run", disk.path / "new"], [*toy.eval_command, "--run", run]):
        assert "Read-only file system" in qtgvqa(*command, status=1).stderr
    assert "cannot write here (Read-only" in qtgvqa(*extraction, "--cache", disk.path / "empty", status=2).stderr


def test_two_jobs_on_one_run_folder_make_one_run(toy, tmp_path):
    qtgvqa(*toy.train_command, "--epochs", 20)
    jobs = [victim.start(*toy.train_command, "--epochs", 20, "--run", tmp_path / "shared") for _ in range(2)]
    for job in jobs:
        job.join()
    assert sorted(job.exitcode for job in jobs) in ([0, 0], [0, 2])
    assert_same_run(tmp_path / "shared", toy.run)


def test_results_are_not_written_into_a_run_that_was_replaced_meanwhile(toy, monkeypatch):
    qtgvqa(*toy.train_command)
    render = evaluate.render_report

    def replace_the_run(*arguments):
        qtgvqa(*toy.train_command, "--overwrite", "--seed", 1)
        return render(*arguments)

    monkeypatch.setattr(evaluate, "render_report", replace_the_run)
    assert "replaced this run" in qtgvqa(*toy.eval_command, status=1).stderr
    assert not (toy.run / "metrics.json").exists()
