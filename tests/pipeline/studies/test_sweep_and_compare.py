import json
import shutil

import pytest

from qtgvqa.pipeline.runs.folder import RunFolder
from support.commands import contents, qtgvqa
from support.datasets import read_csv, toy_rows, write_rows
from support.runs import assert_same_run


@pytest.fixture
def sweep(toy, tmp_path):
    places = ["--annotations", toy.train, "--cache", toy.cache, "--out", tmp_path / "sweep"]
    return ["sweep", *places, "--model", "clip-adapter", "--epochs", 3, "--set", "batch_size=8"]


def test_a_sweep_ranks_on_validation_and_its_best_settings_give_its_best_run(toy, sweep, tmp_path):
    toy.test.write_text("never read")
    grid = ["--set", "learning_rate=0, 1e-2,0.01", "--set", "bottleneck=4,8", "--seeds", 2, "--test", toy.test]
    assert "Untrained CLIP" in qtgvqa(*sweep, *grid).stdout
    rows = read_csv(tmp_path / "sweep/sweep.csv")
    assert [row["learning_rate"] for row in rows] == ["0.01", "0.01", "0.0", "0.0"]
    best = tmp_path / rows[0]["folder"]
    tops = [max(epoch["val"]["avg_acc"] for epoch in RunFolder(run).read_history()) for run in best.iterdir()]
    assert float(rows[0]["avg_acc"]) == pytest.approx(sum(tops) / 2)

    before = contents(tmp_path)
    assert "Run 1 of" not in qtgvqa(*sweep, *grid).stderr
    assert contents(tmp_path) == before
    qtgvqa("train", *sweep[1:5], "--run", toy.run, "--config", tmp_path / "sweep/best.toml")
    assert_same_run(toy.run, best / "seed-0")


def test_the_best_settings_of_a_fine_tuning_sweep_fine_tune(toy, sweep, tmp_path):
    qtgvqa("train", *sweep[1:5], "--run", tmp_path / "start", "--model", "clip-adapter", "--epochs", 1)
    qtgvqa(*sweep, "--init-from", tmp_path / "start", "--set", "learning_rate=0,0.01")
    qtgvqa("train", *sweep[1:5], "--run", toy.run, "--config", tmp_path / "sweep/best.toml")
    assert_same_run(toy.run, tmp_path / read_csv(tmp_path / "sweep/sweep.csv")[0]["folder"] / "seed-0")
    message = qtgvqa(*sweep, "--set", "learning_rate=0,0.01", "--epochs", 1, status=2).stderr
    assert "Give this sweep another --out" in message


def test_a_failed_run_loses_no_other(sweep, tmp_path):
    (tmp_path / "sweep/runs/bottleneck=4/seed-0").mkdir(parents=True)
    (tmp_path / "sweep/runs/bottleneck=4/seed-0/best.pt").touch()
    assert "bottleneck=4/seed-0: " in qtgvqa(*sweep, "--set", "bottleneck=4,8", status=1).stderr
    assert [row["bottleneck"] for row in read_csv(tmp_path / "sweep/sweep.csv")] == ["8"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["bottleneck=4"], "several values"),
        (["bottleneck=4,x"], "bottleneck must be a whole number"),
        (["botleneck=4,8"], "did you mean bottleneck"),
        (["val_seed=0,1"], "changes the validation questions"),
        (["bottleneck=4,8", "val_share=0"], "there are none"),
        ([f"{key}={','.join(map(str, range(1, 41)))}" for key in ("bottleneck", "halve_every")], "1,600 runs"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(sweep, tmp_path, settings, cause):
    assert cause in qtgvqa(*sweep, *(f"--set={setting}" for setting in settings), status=2).stderr
    assert not (tmp_path / "sweep").exists()


def test_compare_gives_evals_figures_from_stored_predictions_or_from_the_cache(toy, tmp_path):
    runs = [tmp_path / "idle", tmp_path / "tuned"]
    for run, rate in zip(runs, (0, 0.01), strict=True):
        settings = ["--model", "clip-adapter", "--epochs", 4, "--set", f"learning_rate={rate}", "--set", "batch_size=8"]
        qtgvqa("train", "--annotations", toy.train, "--cache", toy.cache, "--run", run, *settings)
    assert "none of these runs has been evaluated" in qtgvqa("compare", *runs, status=2).stderr
    before = contents(tmp_path)
    fresh = json.loads(qtgvqa("compare", *runs, "--annotations", toy.test, "--json").stdout)
    assert contents(tmp_path) == before
    assert fresh["settings"] == {"learning_rate": [0, 0.01]}

    for run, entry in zip(runs, fresh["runs"], strict=True):
        qtgvqa(*toy.eval_command, "--run", run)
        assert entry["metrics"].items() <= json.loads((run / "metrics.json").read_text()).items()
    first, second = (entry["metrics"]["per_type"]["colour"]["accuracy"] for entry in fresh["runs"])
    lead = fresh["runs"][1]["differences"]["colour"]
    assert 0 < lead["low"] < lead["value"] == second - first < lead["high"]

    qtgvqa("export", runs[1], "--out", tmp_path / "tuned.safetensors")
    shown = qtgvqa("compare", runs[0], tmp_path / "tuned.safetensors").stdout
    assert f"{lead['value']:+.1f} [{lead['low']:.1f}, {lead['high']:.1f}]*" in shown
    assert "was trained on 80 of" in qtgvqa("compare", *runs, "--annotations", toy.train).stderr

    shutil.rmtree(toy.cache)
    assert json.loads(qtgvqa("compare", *runs, "--json").stdout)["runs"][1]["metrics"] == fresh["runs"][1]["metrics"]
    write_rows(toy.test, toy_rows(range(100, 110)))
    assert "has not answered" in qtgvqa("compare", *runs, status=2).stderr


def test_compare_does_not_pass_off_an_evaluation_that_skipped_questions(toy):
    qtgvqa("train", "--annotations", toy.train, "--cache", toy.cache, "--run", toy.run, "--model", "clip")
    write_rows(toy.test, toy_rows(range(100, 119)))
    qtgvqa(*toy.eval_command, "--skip-missing")
    assert "--skip-missing" in qtgvqa("compare", toy.run, status=2).stderr
    assert "2 questions are skipped" in qtgvqa("compare", toy.run, "--skip-missing").stderr
