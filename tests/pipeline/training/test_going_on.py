"""More epochs for a finished run, and a new run from a finished one's weights."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.runs.folder import RunFolder
from support.commands import contents, qtgvqa, set_options
from support.datasets import SMALL_MODEL, toy_rows, write_rows
from support.runs import assert_same_run

MODELS = {"qtg": set_options(SMALL_MODEL), "qtg-plus": ["--model", "qtg-plus", "--set", "hidden=16"]}


def train(toy, run, *options, status=0):
    return qtgvqa("train", "--annotations", toy.train, "--cache", toy.cache, "--run", run, *options, status=status)


@pytest.mark.parametrize("model", MODELS)
def test_more_epochs_end_as_one_run_of_that_length(toy, tmp_path, model):
    options = [*MODELS[model], "--set", "halve_every=1"]
    train(toy, tmp_path / "whole", *options, "--epochs", 3)
    train(toy, toy.run, *options, "--epochs", 1)
    (toy.run / "predictions.csv").write_text("of the first epoch")
    assert "from epoch 2" in train(toy, toy.run, *options, "--epochs", 3).stderr
    assert_same_run(toy.run, tmp_path / "whole")
    assert (
        RunFolder(toy.run).read_inference()["temperature"]
        == RunFolder(tmp_path / "whole").read_inference()["temperature"]
    )
    assert [file.read_text() for file in toy.run.rglob("predictions.csv")] == ["of the first epoch"]
    assert not (toy.run / "predictions.csv").exists()
    assert "epochs is 3 against 2" in train(toy, toy.run, *options, "--epochs", 2, status=2).stderr

    events = EventAccumulator(str(toy.run / "tensorboard")).Reload()
    [content] = events.PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["epochs"].number_value, settings["model"].string_value) == (3, model)


def test_a_run_without_its_last_checkpoint_stays_whole(toy):
    train(toy, toy.run, "--model", "blind", "--epochs", 1)
    (toy.run / "last.pt").unlink()
    before = contents(toy.run)
    assert "last.pt is missing" in train(toy, toy.run, "--model", "blind", "--epochs", 2, status=2).stderr
    assert contents(toy.run) == before


def test_a_study_goes_on_too(toy, tmp_path):
    command = ["study", "baselines", "--train", toy.train, "--test", toy.test, "--cache", toy.cache]
    for epochs in (1, 2):
        qtgvqa(*command, "--out", tmp_path / "study", "--models", "blind", "--seeds", 1, "--epochs", epochs)
    assert len(RunFolder(tmp_path / "study/runs/blind/seed-0").read_history()) == 2


@pytest.mark.parametrize("model", MODELS)
def test_fine_tuning_starts_with_the_earlier_answers_for_known_types(toy, tmp_path, model):
    train(toy, toy.run, *MODELS[model], "--epochs", 2)
    rows = toy_rows(range(20, 45))
    for row in rows[:30:2]:
        row[3] = "paint"  # a new type, which also changes the order of the others
    write_rows(toy.train, rows)
    qtgvqa("export", toy.run, "--out", tmp_path / "model.safetensors")
    unmoved = ["--epochs", 1, "--set", "learning_rate=0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qtgvqa.models.type_guidance.AWMTL.update", lambda *_: None)
        patch.setattr("qtgvqa.models.qtg_plus.blend.Blend.fit", lambda *_: None)
        assert (
            "New types: paint."
            in train(toy, tmp_path / "tuned", "--init-from", tmp_path / "model.safetensors", *unmoved).stderr
        )
    assert RunFolder(tmp_path / "tuned").read_manifest().types == ["coin", "paint", "colour"]
    runs = [RunFolder(run) for run in (toy.run, tmp_path / "tuned")]
    for run in runs:
        run.inference.unlink()  # each has its own temperature
    before, after = (evaluate(toy.test, toy.cache, run.path, precision="fp32").probabilities for run in runs)
    torch.testing.assert_close(after, before, atol=1e-5, rtol=0)


def test_fine_tuning_remembers_what_the_earlier_run_has_seen_and_refuses_what_cannot_work(toy, tmp_path):
    train(toy, toy.run, "--model", "blind", "--epochs", 1)
    seen = write_rows(tmp_path / "seen.jsonl", toy_rows(range(45)))
    write_rows(toy.train, toy_rows(range(100, 118)))
    start = ["--init-from", toy.run, "--epochs", 1]
    train(toy, tmp_path / "tuned", *start)
    assert any(
        "started from was trained on 80 of" in text for text in evaluate(seen, toy.cache, tmp_path / "tuned").caveats
    )
    assert "already finished" in train(toy, tmp_path / "tuned", *start).stderr

    before = contents(tmp_path)
    for run, options, cause in [
        (tmp_path / "tuned", ["--model", "blind", "--epochs", 1], "the weights that it starts from"),
        (toy.run, [*start, "--overwrite"], "a folder of its own"),
        (tmp_path / "new", [*start, "--model", "qtg"], "with the model blind, not with qtg"),
        (tmp_path / "new", [*start, "--set", "hidden=8"], "hidden is 256 against 8"),
        (tmp_path / "new", ["--init-from", toy.test], "is no run folder"),
    ]:
        assert cause in train(toy, run, *options, status=2).stderr
    assert contents(tmp_path) == before


def test_the_advice_after_ctrl_c_does_not_lead_to_deleting_the_run(toy, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("qtgvqa.pipeline.train.run_epochs", stop)
    assert (
        "same command without --overwrite goes on"
        in train(toy, toy.run, "--model", "blind", "--overwrite", status=1).stderr
    )
