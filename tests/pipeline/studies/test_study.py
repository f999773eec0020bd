import base64
import csv
import json
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from qtgvqa.models import Model, TypeGuidance
from qtgvqa.models.qtg.settings import PRESETS
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.runs.migrations import TODAY
from qtgvqa.pipeline.studies import documents, paper
from qtgvqa.pipeline.studies.plan import plan_study
from qtgvqa.pipeline.studies.protocol import Protocol
from qtgvqa.pipeline.studies.seed_run import Run
from qtgvqa.pipeline.studies.summary import summarise
from support.commands import contents, qtgvqa
from support.datasets import toy_rows, write_rows, write_toy_cache


@pytest.fixture
def out(tmp_path):
    return tmp_path / "study"


def numbers(out, name):
    with (out / f"{name}.csv").open() as file:
        return {(row["row"], row["column"]): row for row in csv.DictReader(file)}


def drawn_text(page):
    return b"".join(map(base64.b64decode, re.findall(r"base64,([^\"]+)", page.read_text()))).decode()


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
    before = contents(out)
    qtgvqa(*toy.study_command, "ablation", "--models", "no-type-guidance")
    assert contents(out) == before
    assert not any(b"Date" in content for name, content in before.items() if name.suffix == ".pdf")
    assert (out / "ablation-figure-4.pdf").read_bytes().startswith(b"%PDF")
    assert "epochs is 2 against 1" in qtgvqa(*toy.study_command, "ablation", "--epochs", 1, status=2).stderr


def test_one_failed_run_loses_no_other_and_the_rerun_does_just_that_one(toy, out):
    command = [*toy.study_command, "plugin", "--models", "dualvgr"]
    command = [word for word in command if not str(word).startswith("--set")]
    (out / "runs/dualvgr-guided/seed-0").mkdir(parents=True)
    (obstacle := out / "runs/dualvgr-guided/seed-0/best.pt").touch()
    assert "the tables lack 1 of the runs" in qtgvqa(*command, status=1).stderr
    assert numbers(out, "plugin")["DualVGR + guidance", "EWAA"]["seeds"] == "1"
    row = numbers(out, "plugin")["DualVGR + guidance", "EWAA"]
    assert row["difference"]
    assert row["low"] == row["high"] == ""
    for end in ("md", "tex", "csv", "html"):
        assert "one seed on either side has no interval" in (out / f"plugin.{end}").read_text()
    assert "(one seed, no interval)" in drawn_text(out / "plugin.html")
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
    evaluated = evaluate(toy.test, toy.cache, folder, out / "by-eval").predictions
    studied = json.loads((folder / "result-one-type.json").read_text())["predictions"]
    assert studied == evaluated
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
        (["baselines", "--models", "qtg,blind", "--set", "qtg.val_share=0"], "follow different protocols"),
        (["baselines", "--preset", "papr"], "there is no preset"),
        (["ablation", "--models", "qtg"], "--models takes no-type-guidance"),
        (["ablation", "--models", "lora"], "--models takes no-type-guidance"),
        (["baselines", "--models", "qtg,efficient-videoqa"], "--tiles"),
    ],
)
def test_a_bad_study_starts_no_run(toy, out, arguments, cause):
    assert cause in qtgvqa(*toy.study_command, *arguments, status=2).stderr
    assert not out.exists()


class Guided(Model):
    """Always chooses the first filled option, but the last one if the question comes without a type embedding."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.guidance = TypeGuidance(setup.type_counts, 1)
        torch.nn.init.constant_(self.guidance.embedding.weight, 100)

    def score(self, batch):
        return (1 - self.guidance(batch.types)) * torch.arange(4)


@pytest.fixture
def guided_study(toy, out, monkeypatch):
    """The command, for a model of the user's own that has no setting to turn its embedding off."""
    monkeypatch.setitem(sys.modules, "own", SimpleNamespace(Guided=Guided))
    write_rows(toy.test, [[*row[:-1], 1] if row[3] == "coin" else row for row in toy_rows(range(100, 118))])
    places = ["--train", toy.train, "--test", toy.test, "--cache", toy.cache, "--out", out]
    return ["study", "generalization", *places, "--models", "own:Guided", "--seeds", 1, "--epochs", 1]


def test_a_run_on_one_type_gives_its_embedding_to_every_type(guided_study, out):
    qtgvqa(*guided_study)
    table = numbers(out, "generalization")
    assert table["colour only", "coin"]["mean"] == "100.0"
    assert table["coin only", "colour"]["mean"] == table["All types", "colour"]["mean"]


def test_confounded_results_are_kept_but_not_shown_and_need_no_new_training(guided_study, out):
    qtgvqa(*guided_study)
    [folder] = out.glob("runs/*-only-colour/seed-0")
    [file] = folder.glob("result*.json")
    confounded = json.loads(file.read_text()) | {"predictions": [3] * 36}
    file.unlink()
    (folder / "result.json").write_text(json.dumps(confounded))
    before = {name: content for name, content in contents(folder).items() if name.suffix in (".pt", ".json")}

    assert "unfair to the other types" in qtgvqa(*guided_study, "--report-only", status=1).stderr
    assert ("colour only", "coin") not in numbers(out, "generalization")
    qtgvqa(*guided_study)
    assert numbers(out, "generalization")["colour only", "coin"]["mean"] == "100.0"
    assert before.items() <= contents(folder).items()


def test_without_validation_a_run_trains_on_all_of_its_type(guided_study, out):
    qtgvqa(*guided_study, "--set", "val_share=0")
    [manifest] = out.glob("runs/*-only-colour*/seed-0/run.json")
    assert json.loads(manifest.read_text())["type_counts"] == {"train": {"colour": 45}, "val": {}}
    assert "whole training file, and the last epoch is tested" in (out / "generalization.md").read_text()


def test_presets_reach_the_jobs_of_a_cluster(toy, out, monkeypatch):
    steps = []
    monkeypatch.setitem(PRESETS, "whole-file", {"val_share": 0})
    monkeypatch.setattr("shutil.which", lambda name: name == "sbatch")
    monkeypatch.setattr("qtgvqa.pipeline.cluster.launch.launch", lambda chain, _request: steps.extend(chain))
    command = [word for word in toy.study_command if "val_share" not in str(word)]
    presets = ["--preset", "whole-file", "--preset", "no-autoregression"]
    qtgvqa(*command, "baselines", "--models", "qtg", "--seeds", 1, *presets, "--slurm")
    for step in steps:
        pickle.loads(pickle.dumps(step.calls[0]))()
    config = json.loads((out / "runs/qtg/seed-0/run.json").read_text())["config"]
    assert (config["val_share"], config["next_frame"]) == (0, False)
    assert "training uses the whole training file" in (out / "baselines.md").read_text()


def test_a_study_can_follow_the_papers_protocol(guided_study, out):
    qtgvqa(*guided_study, "--preset", "paper-protocol")
    table = numbers(out, "generalization")
    assert (table["Chance", "Avg-acc"]["mean"], table["All types", "coin"]["mean"]) == ("25.0", "0.0")


def test_a_study_keeps_other_peoples_files_and_its_earlier_tables(toy, out):
    command = [*toy.study_command, "baselines", "--models", "qtg", "--seeds", 1]
    out.mkdir()
    (out / "baselines.csv").write_text("mine")
    assert "baselines.csv" in qtgvqa(*command, status=2).stderr
    assert contents(out) == {Path("baselines.csv"): b"mine"}
    (out / "baselines.csv").unlink()
    qtgvqa(*command)
    first = (out / "baselines.csv").read_bytes()
    (out / "baselines.json").unlink()  # as version 0.2.0 left it
    qtgvqa(*command, "--test", write_rows(out / "other.jsonl", toy_rows(range(100, 105))))
    assert [path.read_bytes() for path in out.glob("earlier/*/baselines.csv")] == [first]


def test_new_runs_are_worded_as_the_older_runs_of_their_study(toy, out, monkeypatch):
    command = [*toy.study_command, "baselines", "--models", "qtg"]
    with monkeypatch.context() as patch:
        patch.setattr("qtgvqa.pipeline.studies.seed_run.TODAY", TODAY._replace(rules=2))
        qtgvqa(*command, "--seeds", 1)
    qtgvqa(*command)
    assert [json.loads(path.read_text())["statement_rules"] for path in out.glob("runs/*/*/run.json")] == [2, 2]


def test_rows_must_agree_on_blank_options(toy, out):
    command = [*toy.study_command, "baselines", "--models", "qtg,blind", "--set", "qtg.score_blanks=true"]
    message = qtgvqa(*command, status=2).stderr
    assert "QTG-VQA: blank options can be chosen" in message
    assert "Text only: blank options are masked" in message


def beside_the_paper(study, protocol):
    questions = [Question(kind, kind, "?", kind, ("a", "", "b", ""), 0) for kind in "UAFRCI"]
    table = plan_study(study, [], list("UAFRCI"))[0]
    results = {variant.name: [{"predictions": [0] * 6}] for variant in table.variants}
    return summarise(table, results, Annotations(Path(), "", questions), protocol, shows_paper=True)


def every_document(summary):
    yield documents.as_markdown([summary], [])
    yield documents.as_latex([summary], []).replace("\\%", "%")
    yield documents.as_csv([summary])
    yield documents.as_html("", [summary], [], [], {})


@pytest.mark.parametrize("study", ["baselines", "ablation", "plugin", "generalization"])
def test_the_papers_figures_stand_beside_the_users(study):
    summary = beside_the_paper(study, paper.PROTOCOL)
    names = {variant.name for variant in plan_study(study, [], list("UAFRCI"))[0].variants}
    assert names - paper.PRINTED.keys() <= {"blind"}
    marked = re.findall(r"as in the paper\* +\|.*", documents.as_markdown([summary], []))
    assert len(marked) == len(names - {"blind"})
    assert any("45.6" in row for row in marked) == (study != "plugin")


@pytest.mark.parametrize(
    ("protocol", "chance", "words", "is_other"),
    [
        (Protocol(False, 0.1), 50, "are masked, and 10% of the training file is held out", True),
        (Protocol(False, 0), 50, "are masked, training uses the whole training file", True),
        (Protocol(True, 0.2), 25, "can be chosen, and 20% of the training file is held out", True),
        (Protocol(True, 0, has_validation_file=True), 25, "the validation file chooses the checkpoint", True),
        (Protocol(True, 0), 25, "can be chosen, training uses the whole training file", False),
    ],
)
def test_chance_and_the_note_on_the_paper_follow_the_protocol(protocol, chance, words, is_other):
    summary = beside_the_paper("ablation", protocol)
    assert summary.lines[0].means == pytest.approx([chance] * 9)
    assert ("as in the paper (other protocol)" in documents.as_markdown([summary], [])) == is_other
    for text in every_document(summary):
        assert words in text
        assert ("from another protocol" in text) == is_other


def test_our_tem_adapter_is_marked_as_adapted_and_the_papers_is_not():
    summary = beside_the_paper("baselines", paper.PROTOCOL)
    labels = {line.source: line.label for line in summary.lines if "Tem" in line.label}
    assert labels == {"measured": "Tem-adapter (adapted)", "paper": "Tem-adapter"}
    assert all("our feature scaling, position codes and starting gate" in text for text in every_document(summary))
