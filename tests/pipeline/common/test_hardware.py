import errno
import fcntl
import os
import re
import signal
import time
from functools import partial

import pytest
import torch

from qtgvqa.pipeline.common import allowance, hardware
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.runs import locking
from qtgvqa.pipeline.training.trainer import Trainer
from support.commands import qtgvqa

CPU = torch.device("cpu")


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Gives the machine a GPU that nvidia-smi lists, and a build of torch that does not find it."""

    def with_gpu(name, driver, capability, build):
        answers = f"*name) echo {name};; *version) echo {driver};; *cap) echo {capability};;"
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {answers} esac\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", build)

    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return with_gpu


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        (
            ("A100", "535.104.05", 8.0, "13.0"),
            "A100 .driver 535.104.05.: .*CUDA 13.0, which needs driver 580.*whl/cu126",
        ),
        (("B200", "570.1", 10.0, "13.0"), "needs driver 580.*whl/cu128"),
        (("B200", "590.1", 10.0, None), "built without CUDA.*whl/cu130"),
        (("A100", "580.1", 8.0, None), "built without CUDA.*make install TORCH="),
        (("A100", "580.1", "N/A", None), "built without CUDA.*whl/cu126"),
        (("A100", "470.1", 8.0, "13.0"), "updated to 525"),
        (("A100", "580.1", 8.0, "13.0"), "another process"),
    ],
)
def test_a_gpu_that_torch_cannot_use_stops_the_command(node, toy, gpu, message):
    node(*gpu)
    assert re.search(f"{message}.*DEVICE=cpu", qtgvqa(*toy.train_command, "--device=auto", status=2).stderr, re.DOTALL)
    assert hardware.choose_devices("cpu") == [CPU]


def test_so_does_one_that_the_build_has_no_code_for(node, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    node("V100", "580.1", 7.0, "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(InputError, match=r"(?s)no code for compute capability 7\.0.*whl/cu126"):
        hardware.choose_devices("auto")


@pytest.mark.parametrize(
    "variables",
    [{"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "-1"}, {"SLURM_JOB_ID": "7"}],
)
def test_a_gpu_that_is_not_ours_is_no_obstacle(node, monkeypatch, variables):
    node("A100", "535.1", 8.0, "13.0")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert hardware.choose_devices("auto") == [CPU]


@pytest.mark.parametrize(
    ("gpus", "cores", "gigabytes", "expected"),
    [(1, 128, 512, 16), (4, 128, 512, 64), (1, 8, 12, 8), (4, 128, 9, 10), (0, 128, 9, 10), (0, 2, 6, 2), (1, 8, 2, 1)],
)
def test_decoders_are_capped_by_gpus_and_memory(monkeypatch, gpus, cores, gigabytes, expected):
    monkeypatch.setattr(hardware, "usable_cores", lambda: cores)
    monkeypatch.setattr(hardware, "usable_bytes", lambda: gigabytes << 30)
    assert hardware.decoder_count([torch.device("cuda", index) for index in range(gpus)] or [CPU]) == expected


def test_a_jobs_share_of_the_memory_counts(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert allowance.usable_bytes() > 100 << 20
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allowance.usable_bytes() == 100 << 20


def test_running_out_of_memory_names_the_remedy():
    with (
        pytest.raises(WorkFailedError, match=r"^out of memory\. Ask less"),
        hardware.explaining_lack_of_memory("Ask less"),
    ):
        torch.empty(1 << 60)


@pytest.fixture
def no_flock(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(locking, "_LEASE_SECONDS", 1.5)


def test_a_job_that_loses_its_lease_stops_even_in_the_background(toy, no_flock, monkeypatch, request):
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)))

    def lose_the_lease(_):
        (toy.run / ".lease").unlink()
        for _ in range(200):
            time.sleep(0.05)

    monkeypatch.setattr(Trainer, "prepare", lose_the_lease)
    assert "has lost its lease" in qtgvqa(*toy.train_command, status=1).stderr
    assert not (toy.run / "last.pt").exists()


def test_without_flock_a_live_job_keeps_its_folder_and_a_dead_one_does_not(tmp_path, no_flock):
    with locking.locked(tmp_path, 0):
        left_behind = (tmp_path / ".lease").read_text().replace(os.uname().nodename, "another-node")
        with pytest.raises(InputError, match="another job is writing"), locking.locked(tmp_path, 0):
            pass
    (tmp_path / ".lease").write_text(left_behind)
    with locking.locked(tmp_path, 0):
        assert (tmp_path / ".lease").read_text() != left_behind
