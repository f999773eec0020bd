"""Every stage and every model on a GPU. Weights are random, so nothing is downloaded."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.runs.folder import RunFolder
from support.backbones import write_backbone
from support.commands import qtgvqa
from support.datasets import write_rows

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    generate(folder, training_videos=8, test_videos=2, frames=2)
    # Without answers there is no report, which takes longer than the rest.
    header, *rows = map(json.loads, (folder / "test.jsonl").read_text().splitlines())
    write_rows(folder / "unanswered.jsonl", rows, [name.replace("answer", "unread") for name in header])
    recipe = ["--backbone", write_backbone(folder / "backbone"), "--clips", 3, "--frames", 2, "--tiles", "--workers", 1]
    weights = ["--weights", folder / "backbone/open_clip_model.safetensors"]
    extraction = qtgvqa("extract", "--data", folder, "--cache", folder / "cache", *recipe)
    places = ["--data", folder, "--cache", folder / "cache", *weights]
    return SimpleNamespace(folder=folder, recipe=recipe, weights=weights, places=places, messages=extraction.stderr)


def test_extraction_takes_every_gpu_and_gives_the_cpus_features(data, tmp_path):
    gpus = ", ".join(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    assert f"Embedding on {gpus} in float16." in data.messages
    qtgvqa("extract", "--data", data.folder, "--cache", tmp_path, *data.recipe, "--device=cpu", "--precision=fp32")
    ours, exact = FeatureCache(data.folder / "cache"), FeatureCache(tmp_path)
    for read, keys in (("frames", exact.videos), ("tiles", exact.videos), ("text", exact.sentences)):
        first, second = (torch.from_numpy(getattr(cache, f"stacked_{read}")([*keys])) for cache in (ours, exact))
        assert torch.cosine_similarity(first.float(), second.float(), dim=-1).min() > 0.9999


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trained_on_a_gpu_answers_alike_on_the_cpu(data, tmp_path, model):
    qtgvqa("train", *data.places, "--run", tmp_path, "--model", model, "--epochs", 1)
    assert RunFolder(tmp_path).read_manifest().device == "cuda:0"

    def chances(device, precision):
        files = data.folder / "unanswered.jsonl", data.folder / "cache", tmp_path
        return evaluate(*files, device=device, precision=precision, weights=data.weights[1]).probabilities

    exact = chances("cpu", "fp32")
    np.testing.assert_allclose(chances("cuda", "fp32"), exact, atol=2e-3)
    np.testing.assert_allclose(chances("cuda", "auto"), exact, atol=0.1)


def test_ask_answers_alike_on_both_devices(data, tmp_path):
    qtgvqa("train", *data.places, "--run", tmp_path, "--model", "qtg-plus", "--epochs", 1)
    video = shutil.copy(next((data.folder / "videos").iterdir()), tmp_path)
    question = ["--question", "Is it wet?", "--option", "Yes", "--option", "No", "--json"]
    command = ["ask", video, "--run", tmp_path, *data.weights, *question]
    gpu, cpu = (json.loads(qtgvqa(*command, "--device", device).stdout) for device in ("cuda", "cpu"))
    assert gpu["probabilities"] == pytest.approx(cpu["probabilities"], abs=0.05)
