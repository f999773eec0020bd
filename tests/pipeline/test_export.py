import json
import random

import pytest
from safetensors import safe_open

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.export import export
from qtgvqa.pipeline.runs import exported
from qtgvqa.pipeline.runs.finished import FinishedRun
from support.commands import qtgvqa


@pytest.fixture
def file(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "87654321")
    qtgvqa(*toy.train_command, "--val", toy.test, "--epochs", 1)
    qtgvqa("export", toy.run, "--out", tmp_path / "shared/model.safetensors")
    return tmp_path / "shared/model.safetensors"


def test_it_answers_as_the_run_does_and_tells_nothing_of_the_data(toy, file, tmp_path):
    ours, theirs = (evaluate(toy.test, toy.cache, run) for run in (toy.run, file))
    assert (ours.probabilities == theirs.probabilities).all()
    assert theirs.files["Report"] == file.with_name("model-results") / "report.html"
    with safe_open(file, "np") as stored:
        text = json.dumps(stored.metadata())
    for private in (tmp_path.name, ".mp4", ".jsonl", "What color", "Is it heads", "87654321"):
        assert private not in text
    assert "colour" in text
    assert any("90 of these 90 questions are about" in line for line in evaluate(toy.train, toy.cache, file).caveats)


def test_it_never_replaces_another_file(toy, file):
    export(file, file.with_stem("copy"))
    assert file.with_stem("copy").read_bytes() == file.read_bytes()
    export(toy.run, file)
    file.write_text("notes")
    assert "holds something else" in qtgvqa("export", toy.run, "--out", file, status=2).stderr
    assert file.read_text() == "notes"
    assert "must end in .safetensors" in qtgvqa("export", toy.run, "--out", toy.run / "best.pt", status=2).stderr
    assert "no run here" in qtgvqa("export", toy.cache, "--out", file, status=2).stderr


def test_damage_and_a_newer_format_are_refused(toy, file, monkeypatch):
    content, rng = file.read_bytes(), random.Random(0)
    header_end = 8 + int.from_bytes(content[:8], "little")
    for place in [*rng.sample(range(header_end), 60), *rng.sample(range(header_end, len(content)), 10)]:
        file.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(InputError, match=r"model\.safetensors: "):
            FinishedRun.open(file)
    file.write_bytes(content)
    monkeypatch.setattr(exported, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer qtgvqa"):
        FinishedRun.open(file)
