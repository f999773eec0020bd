"""The product as users get it: through make, and as a wheel outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from qtgvqa.pipeline.demo.generate import generate
from support.commands import REPOSITORY, make


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def data(tmp_path):
    """Laid out as the SUTD-TrafficQA download, under a name that a shell would mangle."""
    folder = tmp_path / 'it\'s $HOME `x` "data" #1'
    generate(folder, training_videos=8, test_videos=2, frames=2)
    (folder / "videos").rename(folder / "compressed_videos")
    (folder / "annotations").mkdir()
    for split in ("train", "test"):
        (folder / f"{split}.jsonl").rename(folder / f"annotations/R2_{split}.jsonl")
    return folder


def test_make_runs_the_three_stages(data, tiny_backbone):
    places = {"DATA": data, "CACHE": data / "cache", "RUN": data / "run"}
    output = make("extract", "train", "eval", **places, BACKBONE=tiny_backbone, EPOCHS=1, SLURM=0).stdout
    assert f"{json.loads((data / 'run/metrics.json').read_text())['ifwaa']:.1f}" in output


def test_a_wheel_runs_the_three_stages_outside_the_checkout(data, tmp_path, tiny_backbone):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("cache", "features", "models", "pipeline"):
        shutil.copytree(REPOSITORY / name, source / name)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(REPOSITORY / name, source)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, source)
    for pattern in ("*.py", "*.jinja", "py.typed"):
        expected = {file.relative_to(source) for file in source.glob(f"*/**/{pattern}") if "build" not in file.parts}
        assert {file.relative_to(site / "qtgvqa") for file in (site / "qtgvqa").rglob(pattern)} == expected

    (tmp_path / "models").mkdir()  # the user's own
    (tmp_path / "models/__init__.py").write_text("raise SystemExit('the wrong models')")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import qtgvqa.models as m; print(m.__file__)", **options)
    run(site / "bin/qtgvqa", "all", "--data", data, "--backbone", tiny_backbone, "--epochs", 1, **options)
    assert (tmp_path / "runs" / data.name / "report.html").exists()
