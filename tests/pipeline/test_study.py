import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from qtgvqa.pipeline.datasets.annotations import Annotations, read_annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.metrics import paired_intervals
from qtgvqa.pipeline.studies import documents, paper
from qtgvqa.pipeline.studies.plan import plan_study
from qtgvqa.pipeline.studies.runs import Run
from qtgvqa.pipeline.studies.summary import summarise
from support.commands import qtgvqa
from support.datasets import toy_rows, write_rows, write_toy_cache


@pytest.fixture
def out(tmp_path):
    return tmp_path / "study"


def numbers(out, name):
    with (out / f"{name}.csv").open() as file:
        return {(row["row"], row["column"]): row for row in csv.DictReader(file)}


def test_the_table_has_the_runs_own_figures_and_studies_share_runs(toy, out):
    output = qtgvqa(*toy.study_command, "baselines", "--models", "blind,clip,qtg").stdout
    accuracy = {
        name: [json.loads((out / f"runs/{name}/seed-{seed}/metrics.json").read_text())["ewaa"] for seed in (0, 1)]
        for name in ("blind", "qtg")
    }
    row = numbers(out, "baselines")["Text only", "EWAA"]
    assert float(row["mean"]) == pytest.approx(np.mean(accuracy["blind"]))
    assert float(row["sd"]) == pytest.approx(np.std(accuracy["blind"], ddof=1))
    assert float(row["difference"]) == pytest.approx(np.mean(accuracy["blind"]) - np.mean(accuracy["qtg"]))
    assert float(row["low"]) < float(row["difference"]) < float(row["high"])
    assert "paper" not in output
    assert (
        "2 of the study's 4 runs are done"
        in qtgvqa(*toy.study_command, "ablation", "--models", "no-type-guidance").stderr
    )
    assert (out / "ablation-figure-4.pdf").read_bytes().startswith(b"%PDF")
    assert "epochs is 2 against 3" in qtgvqa(*toy.study_command, "ablation", "--epochs", 3, status=2).stderr


def test_one_failed_run_loses_no_other_and_the_rerun_does_just_that_one(toy, out):
    command = [*toy.study_command, "plugin", "--models", "dualvgr"]
    command = [word for word in command if not str(word).startswith("--set")]
    (out / "runs/dualvgr-guided/seed-0").mkdir(parents=True)
    (obstacle := out / "runs/dualvgr-guided/seed-0/best.pt").touch()
    assert "the tables lack 1 of the runs" in qtgvqa(*command, status=1).stderr
    assert numbers(out, "plugin")["DualVGR + guidance", "EWAA"]["seeds"] == "1"
    assert "dualvgr-guided/seed-0 is left out" in (out / "plugin.html").read_text()
    obstacle.unlink()
    assert "3 of the study's 4 runs are done" in qtgvqa(*command).stderr


def test_results_on_an_edited_test_file_are_not_reused(toy, out):
    command = [*toy.study_command, "baselines", "--models", "qtg", "--seeds", 1]
    qtgvqa(*command)
    write_rows(toy.test, toy_rows(range(100, 106)))
    qtgvqa(*command)
    assert numbers(out, "baselines")["QTG-VQA", "EWAA"]["questions"] == "12"


@pytest.mark.parametrize("edited", ["train", "test"])
def test_an_edit_during_a_study_stops_the_later_runs(toy, out, monkeypatch, edited):
    def execute_and_edit(run, inputs, execute=Run.execute):
        execute(run, inputs)
        header, *rows = getattr(toy, edited).read_text().splitlines(keepends=True)
        getattr(toy, edited).write_text("".join([header, *reversed(rows)]))

    monkeypatch.setattr(Run, "execute", execute_and_edit)
    command = [*toy.study_command, "baselines", "--models", "qtg"]
    assert "seed-1: the annotations or their features changed" in qtgvqa(*command, status=1).stderr
    row = numbers(out, "baselines")["QTG-VQA", "EWAA"]
    assert (row["seeds"], float(row["mean"])) == (
        "1",
        json.loads((out / "runs/qtg/seed-0/metrics.json").read_text())["ewaa"],
    )
    table = (out / "baselines.md").read_text()
    qtgvqa(*command, "--report-only", status=2 if edited == "train" else 1)
    assert (out / "baselines.md").read_text() == table


def test_a_result_outlasts_a_growing_cache_but_not_a_new_training(toy, out, tmp_path):
    command = [*toy.study_command, "baselines", "--models", "qtg", "--seeds", 1]
    qtgvqa(*command)
    write_toy_cache(toy.cache, write_rows(tmp_path / "more.jsonl", [[0, "900.mp4", "New?", "t", "a", "b", "", "", 0]]))
    qtgvqa(*command, "--report-only")
    qtgvqa(*toy.train_command, "--run", out / "runs/qtg/seed-0", "--epochs", 2, "--overwrite")
    assert "has not finished" in qtgvqa(*command, "--report-only", status=1).stderr


def test_skipped_questions_are_counted_in_every_document(toy, out):
    write_rows(toy.test, toy_rows([*range(100, 106), 999]))
    qtgvqa(*toy.study_command, "baselines", "--models", "qtg", "--seeds", 1, "--skip-missing")
    assert numbers(out, "baselines")["QTG-VQA", "EWAA"]["skipped"] == "2"
    assert re.search(r"\\caption.*2 questions are skipped", (out / "baselines.tex").read_text())
    assert all("Skipped" in (out / f"baselines.{end}").read_text() for end in ("md", "tex", "html"))


def test_generalization_trains_on_one_type_and_keeps_text_as_text(toy, out):
    name = "=<b>$_&%|"
    for file in (toy.train, toy.test):
        file.write_text(file.read_text().replace('"coin"', json.dumps(name)))
    qtgvqa(*toy.study_command, "generalization", "--seeds", 1)
    folder = out / "runs/qtg-only-colour/seed-0"
    inputs, manifest = (json.loads((folder / file).read_text()) for file in ("inputs.json", "run.json"))
    assert manifest["type_counts"] == {"train": {"colour": 33}, "val": {"colour": 12}}
    assert not set(inputs["train"]) & set(inputs["val"])
    assert (f"'{name} only", f"'{name}") in numbers(out, "generalization")
    for end, escaped in {"html": "=&lt;b&gt;$_&amp;%|", "md": r"=\<b\>\$\_\&%\|", "tex": r"\$\_\&\%\textbar{}"}.items():
        assert escaped in (out / f"generalization.{end}").read_text()
    assert {path.name for path in out.glob("*.png")} == {f"generalization-figure-{n}.png" for n in ("5", "e1")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["baselines", "--set", "seed=1"], "the study sets this itself"),
        (["baselines", "--set", "rnak=1"], "no model of this study has"),
        (["ablation", "--set", "type_losses=false"], "are the same model"),
        (["ablation", "--models", "qtg"], "--models takes no-type-guidance"),
        (["ablation", "--models", "lora"], "--models takes no-type-guidance"),
        (["baselines", "--models", "qtg,efficient-videoqa"], "--tiles"),
    ],
)
def test_a_bad_study_starts_no_run(toy, out, arguments, cause):
    assert cause in qtgvqa(*toy.study_command, *arguments, status=2).stderr
    assert not out.exists()


def test_pairing_sees_a_lead_that_is_the_same_on_every_video(toy):
    questions = read_annotations(toy.test).questions
    right = [question.answer for question in questions]
    coin_wrong = [(q.answer + 1) % 4 if q.type == "coin" else q.answer for q in questions]
    np.testing.assert_allclose(paired_intervals(questions, [right], [coin_wrong])[:3], [(100, 100), (0, 0), (50, 50)])
    assert set(paired_intervals(questions[:8], [right[:8]], [coin_wrong[:8]])) == {(-100, 100)}


@pytest.mark.parametrize("study", ["baselines", "ablation", "plugin", "generalization"])
def test_the_papers_figures_stand_beside_the_users(study):
    questions = [Question(kind, kind, "?", kind, ("a", "b"), 0) for kind in "UAFRCI"]
    table = plan_study(study, [], list("UAFRCI"))[0]
    results = {variant.name: [{"predictions": [0] * 6}] for variant in table.variants}
    summary = summarise(table, results, Annotations(Path(), "", questions), shows_paper=True)
    assert results.keys() - paper.PRINTED.keys() <= {"blind"}
    marked = re.findall(r"as in the paper\* +\|.*", documents.as_markdown([summary], []))
    assert len(marked) == len(results.keys() - {"blind"})
    assert any("45.6" in row for row in marked) == (study != "plugin")
