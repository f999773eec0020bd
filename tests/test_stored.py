"""Caches and runs that earlier releases wrote. These files are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.evaluate import evaluate
from support.commands import qtgvqa


@pytest.mark.parametrize(
    "cache", sorted(Path(__file__).parent.glob("stored/*/cache*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_stored_run_is_recognised_and_gives_its_predictions(cache, tmp_path):
    stored = cache.parent
    folder = shutil.copytree(stored, tmp_path / "copy")
    places = ["--data", folder, "--cache", folder / cache.name, "--run", folder / "run"]
    qtgvqa("cache", "verify", "--cache", folder / cache.name)
    assert "already finished" in qtgvqa("train", *places, "--config", folder / "settings.toml").stderr
    qtgvqa("eval", *places, "--precision", "fp32")
    assert (folder / "run/predictions.csv").read_text() == (stored / "run/predictions.csv").read_text()


def test_a_stored_export_gives_its_runs_probabilities(tmp_path):
    stored = Path(__file__).parent / "stored/run-format-3"
    file = stored.with_name("export-format-1.safetensors")
    expected = np.loadtxt(stored / "run/probabilities.csv", delimiter=",", skiprows=1)[:, 1:]
    evaluation = evaluate(stored / "test.jsonl", stored / "cache", file, tmp_path, precision="fp32")
    np.testing.assert_allclose(evaluation.probabilities, expected, atol=1e-3)


def test_stored_tiles_and_calibration(tmp_path):
    stored = Path(__file__).parent / "stored/run-format-2"
    cache = FeatureCache(stored / "cache")
    np.testing.assert_array_equal(cache.stacked_tiles(["0.mp4"])[0], cache.frames("0.mp4")[:5, 0])
    expected = np.loadtxt(stored / "run/probabilities.csv", delimiter=",", skiprows=1)[:, 1:]
    evaluation = evaluate(stored / "test.jsonl", stored / "cache", stored / "run", tmp_path)
    np.testing.assert_allclose(evaluation.probabilities, expected, atol=1e-3)


@pytest.mark.parametrize("stored", ["format-1", "run-format-2"])
def test_an_older_run_that_was_stopped_goes_on_as_the_model_that_it_was(stored, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / stored, tmp_path / "copy")
    manifest = json.loads((folder / "run/run.json").read_text())
    manifest["config"]["epochs"] += 1
    (folder / "run/run.json").write_text(json.dumps(manifest))
    places = ["--data", folder, "--cache", folder / "cache", "--run", folder / "run"]
    command = ["train", *places, "--config", folder / "settings.toml", "--epochs", manifest["config"]["epochs"]]
    assert f"from epoch {manifest['config']['epochs']}" in qtgvqa(*command).stderr
    assert "already finished" in qtgvqa(*command).stderr
    settings = json.loads((folder / "run/run.json").read_text())["config"]
    assert settings.get("alignment", settings.get("starts_from_clip")) is False


def test_runs_and_studies_from_before_the_tasks_were_split_stay_as_they_were(toy, tmp_path):
    study = [*toy.study_command, "baselines", "--models", "qtg"]
    qtgvqa(*study, "--seeds", 1, "--set", "splits_tasks=false")
    runs = tmp_path / "study/runs/qtg"
    manifest = json.loads((runs / "seed-0/run.json").read_text())
    manifest["code"]["qtgvqa"] = "0.3.0"
    del manifest["config"]["splits_tasks"]
    (runs / "seed-0/run.json").write_text(json.dumps(manifest))
    assert "already finished" in qtgvqa(*toy.train_command, "--epochs", 2, "--run", runs / "seed-0").stderr
    assert "splits_tasks" in qtgvqa(*study, "--set", "splits_tasks=true", status=2).stderr
    qtgvqa(*study)
    assert json.loads((runs / "seed-1/run.json").read_text())["config"]["splits_tasks"] is False
