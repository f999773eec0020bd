"""Which options a model is offered, and which of its choices count as right."""

import csv

import numpy as np
import pytest

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.ask import Answerer
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.extract import extract
from qtgvqa.pipeline.runs.folder import RunFolder
from support.backbones import write_backbone
from support.commands import qtgvqa
from support.datasets import COLOURS, write_rows
from support.videos import write_video


def test_identical_options_are_one_answer_in_training_and_evaluation(toy):
    for path, videos in ((toy.train, range(45)), (toy.test, range(100, 118))):
        rows = [[n, f"{n}.mp4", "What color is the car?", "colour", *COLOURS, COLOURS[n % 3], 3] for n in videos]
        write_rows(path, rows)
    qtgvqa(*toy.train_command, "--epochs", 12)
    result = evaluate(toy.test, toy.cache, toy.run)
    assert (result.metrics["avg_acc"], result.metrics["chance"]) == (100, pytest.approx(100 / 3))
    assert not result.probabilities[:, 3].any()
    assert result.calibration["calibration_error"] < 20


def test_the_papers_protocol_scores_blanks_and_trains_on_the_whole_file(toy):
    command = [word for word in toy.train_command if "val_share" not in str(word)]
    qtgvqa(*command, "--preset", "paper-protocol")
    assert RunFolder(toy.run).read_manifest().type_counts.model_dump() == {
        "train": {"colour": 45, "coin": 45},
        "val": {},
    }
    result = evaluate(toy.test, toy.cache, toy.run)
    assert result.metrics["chance"] == 25
    assert result.probabilities.all()


def test_a_long_question_gives_way_to_its_options(tmp_path):
    question = "视频中的汽车是什么颜色" * 4  # far more than the 16 tokens that this backbone reads
    options = ["red", "light blue", "grey"]
    with (tmp_path / "a.csv").open("w") as file:
        rows = [[f"{n}.mp4", question, "|".join(options), "red"] for n in range(2)]
        csv.writer(file).writerows([["video", "question", "options", "answer"], *rows])
    for n in range(2):
        write_video(tmp_path / f"videos/{n}.mp4", 2, first=100 * n)
    inputs = tmp_path / "videos", tmp_path / "cache", [tmp_path / "a.csv"]
    backbone = write_backbone(tmp_path / "backbone")
    train = ["train", "--annotations", tmp_path / "a.csv", "--cache", tmp_path / "cache", "--set=val_share=0"]

    extract(*inputs, backbone=backbone, rules=2)
    assert "lacks 2 shortened questions" in qtgvqa(*train, "--run", tmp_path / "early", status=2).stderr
    assert sum(extract(*inputs, backbone=backbone, part=(n, 2)).shortened_questions for n in range(2)) >= 1
    shards = len(FeatureCache(tmp_path / "cache").shards)
    assert extract(*inputs, backbone=backbone).shortened_questions == 1
    assert len(FeatureCache(tmp_path / "cache").shards) == shards

    for model in ("clip", "clip-template"):
        qtgvqa(*train, "--run", tmp_path / model, "--model", model)
        chances = evaluate(tmp_path / "a.csv", tmp_path / "cache", tmp_path / model).probabilities
        assert np.diff(np.sort(np.log(chances))).min() > 1e-3
    answerer = Answerer(tmp_path / model, weights=tmp_path / "backbone/open_clip_model.safetensors")
    answer = answerer.ask(tmp_path / "videos/0.mp4", question, options)
    np.testing.assert_allclose(answer.probabilities, chances[0], atol=0.05)
