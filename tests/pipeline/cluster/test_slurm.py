"""Jobs on a real Slurm, which `.ci/slurm` starts."""

import json
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.cluster.queue import read_queue
from qtgvqa.pipeline.cluster.request import Request, Step
from qtgvqa.pipeline.cluster.watch import Submission
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.runs.folder import RunFolder
from support.commands import EXECUTABLE, make, qtgvqa, wait_until
from support.datasets import toy_rows, write_rows
from support.runs import assert_same_run


@pytest.fixture
def cluster(tmp_path):
    if not os.environ.get("QTGVQA_TEST_SLURM"):
        pytest.skip("needs the private Slurm of `.ci/slurm make test`")
    logs = tmp_path / "the job's logs"
    yield SimpleNamespace(logs=logs, options=["--slurm", "--logs", logs], jobs=lambda: Submission(logs).jobs)
    slurm("scancel", "--me")
    wait_until(lambda: all(entry.has_ended for entry in read_queue().values()))


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def is_job_of(logs, name, cmdline):
    return name.startswith("python") and any(word.startswith(f"{logs}/") for word in cmdline or [])


def test_one_command_chains_the_stages_on_nodes_without_internet(cluster, tmp_path, monkeypatch):
    data = tmp_path / 'it\'s $HOME `x` "data" 100%j'
    generate(data, training_videos=8, test_videos=2, frames=2)
    next((data / "videos").iterdir()).write_bytes(b"")
    monkeypatch.setenv("LOGS", str(cluster.logs))
    arguments = '--skip-missing --logs "$$LOGS" --sbatch export=ALL,HF_HUB_OFFLINE=1,HF_HUB_CACHE=/nowhere'
    variables = {"DATA": data, "CACHE": data / "cache", "RUN": data / "run", "EPOCHS": 1, "FRAMES": 1, "FORMAT": "zarr"}
    resources = {"SLURM": 1, "PARTS": 2, "PARTITION": "main", "MEMORY": "3G", "TIME": "1:30:00", "CPUS": 2}
    output = make("all", **variables, **resources, ARGS=arguments)
    assert f"{json.loads((data / 'run/metrics.json').read_text())['ifwaa']:.1f}" in output.stdout
    assert "the file is empty" in output.stderr
    cache = FeatureCache(data / "cache")
    assert (cache.format, len(cache.videos)) == ("zarr", 9)
    assert [job.label for job in cluster.jobs()] == ["extract-0", "extract-1", "train", "eval"]
    description = slurm("scontrol", "show", "job", cluster.jobs()[2].id)
    for expected in ("Partition=main", "MinMemoryNode=3G", "TimeLimit=01:30:00", "CPUs/Task=2", "Requeue=1"):
        assert expected in description


def test_a_failure_reaches_the_user_and_ends_the_chain(cluster, tmp_path):
    (tmp_path / "videos").mkdir()
    for split in ("train", "test"):
        write_rows(tmp_path / f"{split}.jsonl", toy_rows([0]))
    command = ["all", "--data", tmp_path, "--cache", tmp_path / "cache", "--run", tmp_path / "run", "--parts", 1]
    (tmp_path / "weights").write_text("not weights")
    messages = qtgvqa(*command, "--weights", tmp_path / "weights", *cluster.options, status=1).stderr
    later = qtgvqa("jobs", "--logs", cluster.logs, status=1).stderr
    for text in (messages[messages.rindex("Error: extract") :], later):
        assert "weights: not ViT-B/32 weights" in text
        assert "Cancelled before the start: train, eval" in text


def test_a_job_signalled_or_preempted_halfway_ends_as_an_undisturbed_run(cluster, toy, tmp_path):
    command = [*toy.train_command, "--epochs", 60, "--overwrite"]
    qtgvqa(*command, "--run", tmp_path / "undisturbed")
    qtgvqa(*command, *cluster.options, "--cpus", 4, "--no-wait")
    [job], run = cluster.jobs(), RunFolder(toy.run)
    interruptions = [
        ["scancel", "--signal=USR2", job.id],  # the warning before the time limit
        ["scancel", "--signal=TERM", job.id],  # the start of a grace time
        ["sbatch", "--partition=urgent", "--cpus-per-task=4", "--output=/dev/null", "--wrap=true"],
    ]
    for count, interruption in enumerate(interruptions):
        wait_until(lambda: run.last.exists() and len(run.read_manifest().resumptions) == count)  # noqa: B023
        done = len(run.read_history())
        wait_until(lambda: len(run.read_history()) > done)  # noqa: B023
        slurm(*interruption)
    assert "Best epoch" in qtgvqa("jobs", "--logs", cluster.logs, "--wait").stdout
    assert "Restarts=3" in slurm("scontrol", "show", "job", job.id)
    assert all(0 < stint.after_epoch < 60 for stint in run.read_manifest().resumptions)
    assert_same_run(toy.run, tmp_path / "undisturbed")


@pytest.mark.parametrize("ending", ["ctrl-c", "scancel", "out of memory"])
def test_a_job_that_is_ended_stays_ended(cluster, toy, ending):
    command = [EXECUTABLE, *map(str, [*toy.train_command, "--epochs", 9999, *cluster.options])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as submitter:
        wait_until((toy.run / "last.pt").exists)
        [job] = cluster.jobs()
        [trainer] = [p for p in psutil.process_iter(["name", "cmdline"]) if is_job_of(cluster.logs, **p.info)]
        end, message = {
            "ctrl-c": (lambda: submitter.send_signal(signal.SIGINT), "Stopped."),
            "scancel": (lambda: slurm("scancel", job.id), "Slurm ended it as CANCELLED"),
            "out of memory": (trainer.kill, "If it ran out of memory, raise --memory"),
        }[ending]
        end()
        assert message in submitter.communicate(timeout=120)[1]
    assert submitter.returncode == 1
    wait_until(lambda: read_queue()[job.id].has_ended)
    assert not trainer.is_running()


def test_a_study_goes_out_as_an_array_and_one_failure_loses_no_other(cluster, toy, tmp_path):
    (tmp_path / "study/runs/qtg/seed-1").mkdir(parents=True)
    (tmp_path / "study/runs/qtg/seed-1/best.pt").touch()
    result = qtgvqa(*toy.study_command, "baselines", "--models", "qtg", *cluster.options, status=1)
    assert [job.label for job in cluster.jobs()] == ["study-0", "study-1", "tables"]
    assert "holds no run" in result.stderr
    assert re.search(r"QTG-VQA +\| +1 \|", (tmp_path / "study/baselines.md").read_text())


def test_a_sweep_goes_out_as_an_array(cluster, toy, tmp_path):
    places = ["--annotations", toy.train, "--cache", toy.cache, "--out", tmp_path / "sweep", "--cpus", 1]
    result = qtgvqa("sweep", *places, "--model", "blind", "--epochs", 1, "--set", "hidden=4,8", *cluster.options)
    assert [job.label for job in cluster.jobs()] == ["sweep-0", "sweep-1", "tables"]
    assert "Best run:" in result.stdout
    assert len((tmp_path / "sweep/sweep.csv").read_text().splitlines()) == 3


def test_a_job_finds_the_users_model_but_takes_no_file_of_theirs_for_a_library(cluster, toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "torch.py").write_text("raise SystemExit('the wrong torch')")
    (tmp_path / "own.py").write_text("from qtgvqa.models.qtg import QTG\nclass Own(QTG): pass")
    assert "Best epoch" in qtgvqa(*toy.train_command, "--model", "own:Own", *cluster.options).stdout


def test_jobs_outlive_a_submitter_that_is_terminated(cluster, toy):
    command = [EXECUTABLE, *map(str, [*toy.train_command, *cluster.options, "--sbatch", "hold"])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as submitter:
        next(line for line in submitter.stderr if "is pending" in line)
        submitter.terminate()
        assert "which go on" in submitter.stderr.read()
    assert read_queue()[cluster.jobs()[0].id].state == "PENDING"


def test_another_job_with_the_same_id_is_left_alone(cluster):
    other = slurm("sbatch", "--parsable", "--hold", "--output=/dev/null", "--wrap=true").strip()
    cluster.logs.mkdir()
    (cluster.logs / "jobs.json").write_text(json.dumps([{"label": "train", "id": other}]))
    assert "Cancelled 0 jobs" in qtgvqa("jobs", "--logs", cluster.logs, "--cancel").stdout


def test_gpus_and_other_options_reach_slurm(cluster, toy, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")
    options = ["--device", "cuda", "--cpus", 1, "--sbatch", "hold", "--sbatch", "comment=a b", "--no-wait"]
    qtgvqa(*toy.train_command, *cluster.options, *options)
    description = slurm("scontrol", "show", "job", cluster.jobs()[0].id)
    assert "gpu:1" in description
    assert "Partition=urgent" in description
    assert "Comment=a b" in description
    assert "pending (JobHeldUser)" in qtgvqa("jobs", "--logs", cluster.logs).stdout
    assert "Cancelled 1 jobs" in qtgvqa("jobs", "--logs", cluster.logs, "--cancel").stdout


def test_a_job_that_cannot_use_its_gpu_fails_at_once(cluster, toy):
    if torch.cuda.is_available():
        pytest.skip("needs a node whose GPU is only a name")
    messages = qtgvqa(
        *toy.train_command, "--device", "auto", *cluster.options, "--gpus", 1, "--cpus", 1, status=1
    ).stderr
    assert "cannot use this job's GPU" in messages
    assert not (toy.run / "last.pt").exists()


def test_every_job_of_a_study_asks_for_one_gpu(cluster, toy):
    options = ["--sbatch", "gres=gpu:4", "--cpus", 1, "--sbatch", "hold", "--no-wait"]
    qtgvqa(*toy.study_command, "baselines", "--models", "qtg", *cluster.options, *options)
    assert ["gpu:1" in slurm("scontrol", "show", "job", job.id) for job in cluster.jobs()] == [True] * 3


@pytest.mark.parametrize(
    ("key", "given", "count", "for_one"),
    [
        ("gres", "gpu:a100:4", 4, "gpu:a100:1"),
        ("gres", "gpu:2", 2, "gpu:1"),
        ("gres", "gpu", 1, "gpu"),
        ("gres", "gpu:2080ti", 1, "gpu:2080ti"),
        ("gres", "lscratch:200,gpu:1g.5gb:3", 3, "lscratch:200,gpu:1g.5gb:1"),
        ("gres", "gpumem:24", 0, "gpumem:24"),
        ("gpus", "8", 8, "1"),
        ("gpus_per_node", "v100:2", 2, "v100:1"),
    ],
)
def test_only_extraction_gets_several_gpus(key, given, count, for_one):
    request = Request(sbatch={key: given})
    extraction = request.sbatch_options(Step("extract", [], uses_several_gpus=True))
    training = request.sbatch_options(Step("train", []))
    assert (extraction[key], extraction["cpus_per_task"]) == (given, 8 * count or 2)
    assert (training[key], training["cpus_per_task"]) == (for_one, 8 if count else 2)


def test_another_resource_does_not_displace_the_gpu():
    assert Request(gpus=1, sbatch={"gres": "lscratch:9"}).sbatch_options(Step("a", []))["gres"] == "gpu:1,lscratch:9"


def test_bad_requests_and_bad_input_queue_nothing(cluster, toy):
    before = read_queue().keys()
    assert "nvalid partition" in qtgvqa(*toy.train_command, *cluster.options, "--partition", "none", status=2).stderr
    assert "no run here" in qtgvqa(*toy.eval_command, *cluster.options, status=2).stderr
    write_rows(toy.train, toy_rows([0, 77]))
    assert "77.mp4" in qtgvqa(*toy.train_command, *cluster.options, status=2).stderr
    write_rows(toy.train, 2 * toy_rows([0]))
    assert "line 4: record_id" in qtgvqa(*toy.train_command, *cluster.options, status=2).stderr
    assert read_queue().keys() <= before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--gpus", 1], "--gpus needs --slurm"),
        (["--slurm", "--memory", 16], "with its unit"),
        (["--slurm", "--time", "2:00"], "2 minutes to Slurm"),
        (["--slurm", "--time", "2h"], "HH:MM:SS"),
        (["--slurm", "--sbatch", "comment=a\nrm b"], "KEY=VALUE"),
        (["--slurm"], "login node"),
    ],
)
def test_bad_usage(toy, monkeypatch, options, cause):
    monkeypatch.setenv("PATH", "")
    assert cause in qtgvqa(*toy.train_command, *options, status=2).stderr


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("4:30", 5), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470), ("0-1:2:3", 63)]
)
def test_times_are_read_as_sbatch_reads_them(toy, monkeypatch, text, minutes):
    requests = []
    monkeypatch.setattr("shutil.which", lambda name: name == "sbatch")
    monkeypatch.setattr("qtgvqa.pipeline.cluster.launch.launch", lambda _, request: requests.append(request))
    qtgvqa(*toy.train_command, "--slurm", "--time", text)
    assert requests[0].minutes == minutes
