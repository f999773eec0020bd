"""Caches and runs that earlier releases wrote. These files are never regenerated."""

import shutil
from pathlib import Path

import pytest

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
