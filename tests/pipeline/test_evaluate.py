import base64
import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest.mock import ANY
from xml.etree import ElementTree

import pytest
import torch

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.records import TextRecord
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import needed_sentences
from qtgvqa.pipeline.datasets.question import Manner
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.migrations import TODAY
from qtgvqa.pipeline.runs.results import write_json
from qtgvqa.pipeline.train import train
from support.commands import qtgvqa
from support.datasets import FINGERPRINT, HEADER, SMALL_MODEL, toy_rows, vector, write_rows, write_toy_cache

TEST_ROWS = toy_rows(range(100, 118))


@pytest.fixture
def trained(toy):
    qtgvqa(*toy.train_command)
    return toy


def predictions(folder):
    with (folder / "predictions.csv").open() as file:
        return {int(row["record_id"]): int(row["predicted_answer"]) for row in csv.DictReader(file)}


def test_table_metrics_predictions_and_score_agree(trained, tmp_path):
    table = qtgvqa(*trained.eval_command, "--out", tmp_path / "out").stdout
    metrics, chosen = json.loads((tmp_path / "out/metrics.json").read_text()), predictions(tmp_path / "out")
    assert metrics["avg_acc"] == pytest.approx(100 * sum(chosen[row[0]] == row[-1] for row in TEST_ROWS) / 36)
    assert all(row[4 + chosen[row[0]]] for row in TEST_ROWS)
    assert re.search(rf"Avg-acc +36 +{metrics['avg_acc']:.1f} +41.7", table)
    scored = qtgvqa("score", "--annotations", trained.test, "--predictions", tmp_path / "out/predictions.csv", "--json")
    assert json.loads(scored.stdout) | {"run": ANY, "annotations": ANY, "untrained_clip": ANY} == metrics


@pytest.mark.parametrize("model", ["blind", "qtg-plus"])
def test_untrained_clip_stands_beside_every_run(toy, tmp_path, model):
    def evaluated(name):
        places = ["--cache", toy.cache, "--run", tmp_path / name]
        qtgvqa("train", "--annotations", toy.train, *places, "--model", name, "--epochs", 1)
        table = qtgvqa("eval", "--annotations", toy.test, *places).stdout
        return table, json.loads((tmp_path / name / "metrics.json").read_text())

    (table, metrics), (_, zero_shot) = evaluated(model), evaluated("clip-template")
    assert metrics["untrained_clip"] == {key: zero_shot[key] for key in metrics["untrained_clip"]}
    assert re.search(rf"(?s)Untrained CLIP\n.*Avg-acc +36 +[\d.]+ +41.7 +{zero_shot['avg_acc']:.1f}\n", table)
    assert f'<td class="number">{zero_shot["ewaa"]:.1f}</td>' in (tmp_path / model / "report.html").read_text()


def test_what_makes_a_figure_doubtful_is_said_and_stands_in_the_report(trained):
    qtgvqa(*trained.eval_command)
    assert 'class="caveat"' not in (trained.run / "report.html").read_text()
    folder = RunFolder(trained.run)
    manifest, inputs = folder.read_manifest(), folder.read_inputs()
    manifest.code.model_sha256 = inputs.videos["7.mp4"] = "other"
    folder.write_manifest(manifest)
    folder.write_inputs(inputs)
    rows = [[f"new {row[0]}", *row[1:]] for row in toy_rows([*range(45), 100])]
    write_rows(trained.test, rows, [name.replace("q_type", "kind") for name in HEADER])
    messages = qtgvqa(*trained.eval_command).stderr
    # Of its 72 training questions, two were about the video that is another one here.
    for caveat in ("source code has changed", "trained on 70 of these 92", "such as 7.mp4", "no q_type column"):
        assert caveat in messages
        assert caveat in (trained.run / "report.html").read_text()


@pytest.mark.parametrize("key", ["format_version", "statement_rules"])
def test_a_run_from_the_future_is_refused(trained, key):
    folder = RunFolder(trained.run)
    write_json(folder.manifest_path, folder.read_manifest().model_dump() | {key: 99})
    assert "newer qtgvqa" in qtgvqa(*trained.eval_command, status=2).stderr


def test_a_run_in_float32_is_evaluated_in_float32(toy):
    qtgvqa(*toy.train_command, "--set", "precision=fp32")
    qtgvqa(*toy.eval_command)
    assert "Evaluated on</th><td>cpu, float32" in (toy.run / "report.html").read_text()


def test_other_features_are_refused(trained, tmp_path):
    other = write_toy_cache(tmp_path / "other", trained.test, fingerprint=FINGERPRINT | {"resize": "crop"})
    assert "resize is crop against none" in qtgvqa(*trained.eval_command, "--cache", other, status=2).stderr


def test_a_flipped_bit_in_a_checkpoint_is_refused(trained):
    path = trained.run / "best.pt"
    gate = torch.load(path)["model"]["gate"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(gate, bytes([gate[0] ^ 1]) + gate[1:]))
    assert "fails its checksum" in qtgvqa(*trained.eval_command, status=2).stderr


def test_a_checkpoint_cannot_run_code(trained, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"model": MakesAFolder()}, trained.run / "best.pt")
    assert "cannot load" in qtgvqa(*trained.eval_command, status=2).stderr
    assert not (tmp_path / "made").exists()


@pytest.fixture
def report(trained):
    """Of a file whose type and record ids are markup, and whose answers are all made wrong or arbitrary."""
    rows = [
        [
            f"<b>{row[0]}",
            *row[1:3],
            "<script>$x^$</script>",
            *row[4:8],
            next(i for i in range(4) if row[4 + i] and i != row[8]),
        ]
        for row in TEST_ROWS
    ]
    write_rows(trained.test, rows)
    assert "get no type guidance" in qtgvqa(*trained.eval_command).stderr
    return trained.run / "report.html"


def test_the_report_is_self_contained_and_shows_text_as_text(report):
    page = report.read_text()
    assert "<script" not in page
    assert "&lt;script&gt;$x^$" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    charts = [ElementTree.fromstring(base64.b64decode(s.removeprefix("data:image/svg+xml;base64,"))) for s in sources]
    assert len(charts) == 5
    assert all("colour" in "".join(chart.itertext()) for chart in charts[:4])
    leads = [float(lead) for lead in re.findall(r'"number">([\d.]+)</td></tr>', page)]
    assert len(leads) == 20
    assert leads == sorted(leads, reverse=True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_finds_the_results_and_no_markup_of_the_users(report, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        "--disable-sync",
        f"--user-data-dir={tmp_path}/c",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", report.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert '<th scope="row">IFWAA</th>' in dom
    assert "record &lt;b&gt;" in dom


def test_a_run_keeps_the_statement_rules_that_it_began_with(toy):
    rows = [[n, f"{n}.mp4", "why did the boy jump", "U", "avoid the dog", "for fun", "", "", n % 2] for n in range(9)]
    questions = read_annotations(write_rows(toy.train, rows)).asked_as(Manner(1)).questions
    with CacheWriter(toy.cache, FINGERPRINT) as writer:
        for text in needed_sentences(questions, ["statements"]):
            writer.add_text(TextRecord(text, False, "float32"), vector(text))
    assert "The boy jumped for fun." in qtgvqa(*toy.train_command, status=2).stderr
    train(toy.train, toy.cache, toy.run, make_config(SMALL_MODEL | {"epochs": 3}), age=TODAY._replace(rules=1))
    assert "already finished" in qtgvqa(*toy.train_command).stderr
    qtgvqa(*toy.eval_command, "--annotations", toy.train)
    write_rows(toy.train, [[*rows[0][:4], "something new", *rows[0][5:]]])
    assert "--rules=1" in qtgvqa(*toy.eval_command, "--annotations", toy.train, status=2).stderr


def test_training_questions_are_recognised_under_another_name_for_the_video(toy):
    rows = toy_rows([0, 1, 2])
    write_rows(toy.test, [[row[0], f"0{row[1]}", *row[2:]] for row in rows])
    write_toy_cache(toy.cache, toy.test)  # 01.mp4 is a copy of 1.mp4
    shown = qtgvqa(*toy.train_command, "--test", toy.test, "--set", "val_share=0").stderr
    assert re.search(r"Questions also in train +6", shown)
    assert "was trained on 6 of these 6 questions" in qtgvqa(*toy.eval_command).stderr


def test_an_older_run_reads_a_sheet_as_it_did(tmp_path):
    """Version 0.2.0 kept the options' letters, and passed over a column named qtype."""
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/run-format-2", tmp_path / "stored")
    (sheet := tmp_path / "sheet.csv").write_text("video,question,A,B,answer,qtype\n0.mp4,Hue?,A. red,B. blue,A,hue")
    run = FinishedRun.open(stored / "run")
    file = read_annotations(sheet).asked_as(run.manifest.manner)
    assert file.questions[0].offered("options") == ["A. red", "B. blue"]
    assert file.questions[0].statements == ["Hue? A. red", "Hue? B. blue"]
    assert read_annotations(sheet).questions[0].offered("options") == ["red", "blue"]
    assert file.was_untyped


def test_a_run_without_types_keeps_its_embedding_on_a_file_with_types(toy, tmp_path):
    untyped = [name.replace("q_type", "kind") for name in HEADER]
    write_rows(toy.train, toy_rows(range(45)), untyped)
    qtgvqa(*toy.train_command)
    files = toy.test, write_rows(tmp_path / "untyped.jsonl", TEST_ROWS, untyped)
    typed, plain = (evaluate(file, toy.cache, toy.run).probabilities for file in files)
    assert (typed == plain).all()


def test_options_that_older_rules_cut_off_are_pointed_out(toy):
    train(toy.train, toy.cache, toy.run, make_config({"model": "clip-template"}), age=TODAY._replace(rules=2))
    sentence = read_annotations(toy.test).questions[1].statements[1]
    with CacheWriter(toy.cache, FINGERPRINT) as writer:
        writer.add_text(TextRecord(sentence, True, "float32"), vector(sentence))
    assert "cut the options off 18 long questions" in qtgvqa(*toy.eval_command).stderr
