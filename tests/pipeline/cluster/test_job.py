"""How a job ends, with real signals. test_slurm.py has them come from Slurm."""

import inspect
import signal
import time
from contextlib import suppress

import pytest

from qtgvqa.pipeline.calls import EvalCall, ExtractCall, TrainCall
from qtgvqa.pipeline.cluster import job
from qtgvqa.pipeline.cluster.job import JobFiles, NodeJob
from qtgvqa.pipeline.common.errors import InputError, Terminated
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.extract import extract
from qtgvqa.pipeline.train import train


def is_warned():
    signal.raise_signal(signal.SIGUSR2)


def fails_while_saving():
    try:
        is_warned()
    finally:
        raise OSError("disk full")


def swallows_the_warning():
    with suppress(Terminated):
        is_warned()
    time.sleep(60)


def is_refused():
    raise InputError("bad sheet")


@pytest.fixture
def requeues(monkeypatch):
    """In place of submitit's handler. There is no queue to ask, as when the controller does not answer."""
    monkeypatch.setattr(job, "_SECONDS_TO_SAVE", 1)
    monkeypatch.delattr(job, "read_queue")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    count = []
    previous = signal.signal(signal.SIGUSR2, lambda *_: count.append(1))
    yield count
    signal.signal(signal.SIGUSR2, previous)


@pytest.mark.parametrize("call", [is_warned, fails_while_saving, swallows_the_warning])
def test_a_warned_job_is_requeued_however_its_work_ends(tmp_path, requeues, call):
    with pytest.raises(SystemExit):
        NodeJob(call, JobFiles(tmp_path, "a"))()
    assert len(requeues) == 1
    assert not (tmp_path / "a.status").exists()


def test_a_refusal_comes_back_with_its_status(tmp_path, requeues):
    with pytest.raises(SystemExit, match="2"):
        NodeJob(is_refused, JobFiles(tmp_path, "a"))()
    assert [(tmp_path / f"a.{end}").read_text() for end in ("status", "error")] == ["2", "bad sheet"]
    assert not requeues


@pytest.mark.parametrize(
    ("call", "stage", "exceptions"),
    [
        (ExtractCall, extract, {"annotations", "skip_missing"}),
        (TrainCall, train, {"config", "shows_overview", "age"}),
        (EvalCall, evaluate, {"as_trained_type"}),
    ],
)
def test_a_call_has_its_stages_parameters_and_defaults(call, stage, exceptions):
    def defaults(function):
        return {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}

    assert {name for name, _ in defaults(call).items() ^ defaults(stage).items()} == exceptions
