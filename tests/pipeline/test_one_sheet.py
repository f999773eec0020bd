"""A data folder with a single sheet: the split that training makes, and the groups that it keeps together."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.pipeline.batches import QuestionDataset
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets import Question, read_questions
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import group_numbers
from qtgvqa.pipeline.datasets.splits import SplitRule, hold_out
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.scoring.intervals import bootstrap_intervals
from support.commands import qtgvqa
from support.datasets import FINGERPRINT, WIDTH, add_sentences, add_video, read_csv, write_sheet, write_toy_cache

QUICK = ["--model", "clip-adapter", "--epochs", 1]


def camera(video):
    return f"camera {video // 3}"


@pytest.fixture
def own(tmp_path):
    sheet = write_sheet(tmp_path / "data/questions.csv", range(63), camera)
    cache, run = write_toy_cache(tmp_path / "cache", sheet), tmp_path / "run"
    write_sheet(sheet, range(60), camera)
    data = ["--data", sheet.parent, "--cache", cache]
    return SimpleNamespace(sheet=sheet, cache=cache, run=run, data=data, places=[*data, "--run", run])


def sides(run, column):
    rows = read_csv(run / "question-split.csv")
    return {split: {row[column] for row in rows if row["split"] == split} for split in ("train", "val", "test")}


def predicted(folder):
    return {row["record_id"] for row in read_csv(folder / "predictions.csv")}


def test_no_group_is_on_two_sides_and_every_command_tests_the_same_rows(own, tmp_path):
    messages = qtgvqa("train", *own.places, *QUICK).stderr
    assert "held out by group" in messages
    assert "Groups 14 2 4 also in train 0 0" in " ".join(messages.split())
    groups = sides(own.run, "group")
    assert len(set.union(*groups.values())) == sum(map(len, groups.values())) == 20

    assert "was trained on" not in qtgvqa("eval", *own.places).stderr
    assert predicted(own.run) == sides(own.run, "record_id")["test"]
    metrics = json.loads((own.run / "metrics.json").read_text())
    scored = qtgvqa("score", "--annotations", own.sheet, "--predictions", own.run / "predictions.csv", "--json")
    assert json.loads(scored.stdout)["per_type"] == metrics["per_type"]

    qtgvqa("export", own.run, "--out", tmp_path / "model.safetensors")
    qtgvqa("eval", *own.data, "--run", tmp_path / "model.safetensors")
    assert predicted(tmp_path / "model-results") == predicted(own.run)
    study = ["--out", tmp_path / "study", "--models", "clip-adapter", "--seeds", 1, "--epochs", 1]
    qtgvqa("study", "baselines", *own.data, *study)
    assert predicted(tmp_path / "study/runs/clip-adapter/seed-0") == predicted(own.run)


def test_a_sheet_that_is_edited_after_training_still_tests_the_recorded_videos(own):
    qtgvqa("train", *own.places, *QUICK)
    write_sheet(own.sheet, reversed(range(63)), camera)
    assert "leaving out 6 questions about videos that were added" in qtgvqa("eval", *own.places).stderr
    videos = {question.id: question.video for question in read_questions(own.sheet)}
    assert {videos[record] for record in predicted(own.run)} == sides(own.run, "video")["test"]
    (own.run / "question-split.csv").unlink()
    assert "question-split.csv: missing" in qtgvqa("eval", *own.places, status=2).stderr


def test_a_sheet_whose_every_question_is_reworded_is_still_known(own, tmp_path):
    qtgvqa("train", *own.places, *QUICK)
    own.sheet.write_text(own.sheet.read_text().replace("?", " here?").replace("group", "notes"))
    add_sentences(own.cache, own.sheet)
    qtgvqa("eval", *own.places)
    assert predicted(own.run) == sides(own.run, "record_id")["test"]
    moved = shutil.copy(own.sheet, tmp_path)
    qtgvqa("export", own.run, "--out", tmp_path / "model.safetensors")
    for run in (own.run, tmp_path / "model.safetensors"):
        qtgvqa("eval", *own.data, "--run", run, "--annotations", moved, "--out", tmp_path / "out")
        assert predicted(tmp_path / "out") == predicted(own.run)
    assert " 24 " in qtgvqa("score", "--annotations", moved, "--predictions", tmp_path / "out/predictions.csv").stdout


def test_another_data_set_with_the_same_names_is_evaluated_whole(own, tmp_path):
    qtgvqa("train", *own.places, *QUICK)
    qtgvqa("eval", *own.places)
    twin = shutil.copytree(own.run, tmp_path / "twin")
    other = shutil.copy(own.sheet, tmp_path / "other.csv")
    with CacheWriter(own.cache, FINGERPRINT) as writer:
        for video in range(60):
            add_video(writer, f"{video}.mp4", np.random.default_rng(video).normal(size=(8, 16, WIDTH)))
    qtgvqa("eval", *own.places, "--annotations", other, "--out", tmp_path / "out")
    assert len(predicted(tmp_path / "out")) == 120

    qtgvqa("eval", *own.data, "--run", twin)
    compared = json.loads(qtgvqa("compare", own.run, twin, "--json").stdout)
    assert compared["runs"][1]["differences"]["avg_acc"]["value"] == 0  # the first run's stored answers are outdated


def test_the_record_has_every_row_and_read_questions_never_passes_all_rows_off_as_a_split(own):
    qtgvqa("train", *own.places, *QUICK, "--set", "only_type=coin")
    assert len(read_csv(own.run / "question-split.csv")) == 120
    with pytest.raises(InputError, match="no row is marked 'test'"):
        read_questions(own.sheet, "test")


def test_another_file_is_evaluated_whole_and_its_known_groups_are_pointed_out(own, tmp_path):
    qtgvqa("train", *own.places, *QUICK)
    known = min(sides(own.run, "group")["train"])
    other = write_sheet(tmp_path / "other.csv", range(60, 63), lambda _: known)
    assert "knows the groups of 6 of these 6" in qtgvqa("eval", *own.places, "--annotations", other).stderr


def test_a_file_that_is_named_only_for_training_is_used_whole(own):
    qtgvqa("train", "--annotations", own.sheet, "--cache", own.cache, "--run", own.run, *QUICK)
    assert sum(RunFolder(own.run).read_manifest().question_counts) == 120


def test_a_sheet_of_one_group_cannot_be_divided(own):
    write_sheet(own.sheet, range(60), lambda _: "the camera")
    assert "too small to hold out a group for testing" in qtgvqa("train", *own.places, status=2).stderr
    assert not own.run.exists()


def test_named_columns_belong_to_the_run(own):
    own.sheet.write_text(own.sheet.read_text().replace("group", "site", 1).replace("type", "theme", 1))
    named = ["--column", "group=site", "--column", "type=theme"]
    assert "held out by group" in qtgvqa("train", *own.places, *QUICK, *named).stderr
    assert "--column group is site against None" in qtgvqa("train", *own.places, *QUICK, status=2).stderr
    assert "colour" in qtgvqa("eval", *own.places).stdout
    assert "ROLE=NAME" in qtgvqa("eval", *own.places, "--column", "site", status=2).stderr


def test_without_a_run_clip_answers_but_never_for_a_forgotten_training(own, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no run here" in qtgvqa("eval", *own.data, status=2).stderr
    assert "neither trained nor calibrated" in qtgvqa("eval", *own.data, "--untrained").stderr
    assert len(predicted(tmp_path / "runs/data-untrained")) == 120
    shutil.move(own.sheet, own.sheet.with_name("test.csv"))
    qtgvqa("eval", *own.data, "--out", tmp_path / "alone")
    copy = shutil.copy(tmp_path / "data/test.csv", tmp_path)
    qtgvqa("train", "--annotations", copy, *own.places, "--model", "clip-moments")
    qtgvqa("eval", *own.places)
    assert read_csv(tmp_path / "alone/predictions.csv") == read_csv(own.run / "predictions.csv")


def test_a_dataset_has_the_trainers_split_and_inputs(own):
    qtgvqa("train", *own.places, *QUICK)
    splits = QuestionDataset.splits(own.sheet, own.cache, test=own.sheet)
    assert {name: {q.id for q in part.questions} for name, part in splits._asdict().items()} == sides(
        own.run, "record_id"
    )
    assert splits.test.types == RunFolder(own.run).read_manifest().types

    cache = FeatureCache(own.cache)
    batch = next(iter(DataLoader(splits.test, batch_size=5)))
    for row, question in enumerate(splits.test.questions[:5]):
        assert torch.equal(batch["frames"][row], torch.from_numpy(cache.frames(question.video)))
        right = batch["statements"][row, batch["answer"][row]]
        assert torch.equal(right, torch.from_numpy(cache.text(question.statements[question.answer])))
        assert batch["is_option"][row].tolist() == [*map(bool, question.options)]
        assert splits.test.types[batch["type"][row]] == question.type
    assert torch.equal(splits.test[4]["options"], batch["options"][4])
    with pytest.raises(InputError, match="lacks 1 videos"):
        QuestionDataset([replace(question, video="other.mp4")], own.cache)


def questions_of(pairs):
    return [
        Question(str(at), f"{video}.mp4", "?", "t", ("a", "b"), 0, group=group)
        for at, (video, group) in enumerate(pairs)
    ]


@given(st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["", "", *"abcdef"])), min_size=1, max_size=25))
def test_questions_share_a_number_just_if_a_chain_of_videos_and_groups_joins_them(pairs):
    joined = torch.tensor([[a[0] == b[0] or a[1] == b[1] != "" for b in pairs] for a in pairs]).double()
    numbers = torch.from_numpy(group_numbers(questions_of(pairs)))
    assert torch.equal(numbers[:, None] == numbers, joined.matrix_power(len(pairs)) > 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_group_with_most_of_the_questions_is_trained_on(seed):
    questions = questions_of((video, "large" if video > 19 else str(video // 4)) for video in range(100))
    _, held = hold_out(Annotations(None, "", questions), SplitRule(seed=seed))
    assert len(held) == 12


def test_intervals_count_groups_and_not_their_videos():
    def width(group_of):
        questions = questions_of((video, group_of(video)) for video in range(120))
        low, high = bootstrap_intervals(questions, [video // 60 for video in range(120)])[0]["avg_acc"]
        return high - low

    assert width(lambda _: "") < 20 < 50 < width(lambda video: str(video // 15)) < 100
    assert width(lambda video: str(video // 40)) == 100


def test_score_follows_the_evaluations_columns_and_its_rule_for_blanks(own):
    own.sheet.write_text(own.sheet.read_text().replace("type", "theme", 1))
    qtgvqa("train", *own.places, *QUICK, "--column", "type=theme", "--set", "score_blanks=true")
    qtgvqa("eval", *own.places)
    scored = qtgvqa("score", "--annotations", own.sheet, "--predictions", own.run / "predictions.csv", "--json")
    assert json.loads(scored.stdout).items() <= json.loads((own.run / "metrics.json").read_text()).items()
    assert json.loads(scored.stdout)["chance"] == 25
