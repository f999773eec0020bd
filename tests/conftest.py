import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from qtgvqa.features.clip.backbone import find_backbone
from qtgvqa.features.clip.towers import load_clip
from qtgvqa.features.clip.weights import download_weights
from qtgvqa.features.video import pool
from qtgvqa.pipeline.common import recipe
from support import decoders, pretend_cuda
from support.backbones import write_backbone
from support.commands import set_options
from support.datasets import SMALL_MODEL, toy_rows, write_rows, write_toy_cache
from support.disk import Disk

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--pretend-gpus", type=int, default=0, help="Run with so many pretend CUDA devices.")


def pytest_configure(config):
    if count := config.getoption("--pretend-gpus"):
        pretend_cuda.install(count)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


def pytest_sessionfinish():
    decoders.stop_all()


@pytest.fixture(autouse=True)
def keep_decoders(request, monkeypatch):
    if not request.node.get_closest_marker("own_decoders"):
        monkeypatch.setattr(pool, "_Worker", decoders.kept_worker)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """For tests in which real CLIP is not the point."""
    return write_backbone(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def tiny_by_default(tiny_backbone, monkeypatch):
    """For commands that name no backbone, such as those in the docs."""
    tiny = find_backbone(tiny_backbone)
    monkeypatch.setattr(recipe, "find_backbone", lambda *_: tiny)


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("QTGVQA_TEST_DATA"):
        pytest.skip("QTGVQA_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["QTGVQA_TEST_DATA"]).resolve(strict=True)


@pytest.fixture
def disk(tmp_path):
    """A real file system of 8 MB that only this test sees, and can fill or make read-only."""
    with Disk(tmp_path / "disk") as mounted:
        yield mounted


@pytest.fixture(scope="session")
def clip():
    return load_clip(download_weights())


@pytest.fixture
def toy(tmp_path):
    """A data set with its cache and no videos, and the commands that train and evaluate on it."""
    train = write_rows(tmp_path / "train.jsonl", toy_rows(range(45)))
    test = write_rows(tmp_path / "test.jsonl", toy_rows(range(100, 118)))
    cache, run = write_toy_cache(tmp_path / "cache", train, test), tmp_path / "run"
    places = ["--cache", cache, "--run", run, "--device", "cpu"]
    return SimpleNamespace(
        train=train,
        test=test,
        cache=cache,
        run=run,
        train_command=["train", "--annotations", train, *places, "--epochs", 3, *set_options(SMALL_MODEL)],
        study_command=[
            *("study", "--train", train, "--test", test, "--cache", cache, "--out", tmp_path / "study"),
            *("--seeds", 2, "--epochs", 2, *set_options(SMALL_MODEL)),
        ],
        eval_command=["eval", "--annotations", test, *places],
    )
