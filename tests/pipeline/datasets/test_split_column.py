"""One file whose rows are marked for training, validation and testing."""

import json

import pytest

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.reading import read_all_annotations, read_annotations
from qtgvqa.pipeline.score import score
from support.commands import qtgvqa
from support.datasets import HEADER, toy_rows, write_rows


def sheet(folder, marks, column="split"):
    rows = [f"{number}.mp4,Q,x,y,A,{mark}" for number, mark in enumerate(marks, 1)]
    (folder / "a.csv").write_text("\n".join([f"video,question,A,B,answer,{column}", *rows]))
    return folder / "a.csv"


def predictions(folder, choices):
    rows = [f"{record_id},{index}" for record_id, index in choices.items()]
    (folder / "p.csv").write_text("\n".join(["record_id,predicted_answer", *rows]))
    return folder / "p.csv"


def ids(file):
    return "".join(question.record_id for question in file.questions)


@pytest.mark.parametrize("column", ["split", "DataSplit", "Subset"])
def test_each_role_gets_its_rows_under_the_same_numbers(tmp_path, column):
    path = sheet(tmp_path, ["Testing", "train", "dev", "training", "test", "valid", "VALIDATION"], column)
    files = read_all_annotations([path, (path, "train"), (path, "val"), (path, "test")])
    assert [*map(ids, files)] == ["1234567", "24", "367", "15"]
    assert {file.splits for file in files} == {frozenset({"train", "val", "test"})}


def test_a_published_layout_may_be_split_too(tmp_path):
    rows = [[number, "a.mp4", "?", "U", *"abcd", 0, mark] for number, mark in enumerate(["test", "train"])]
    assert ids(read_annotations(write_rows(tmp_path / "a", rows, [*HEADER, "split"]), "train")) == "1"


@pytest.mark.parametrize(("mark", "splits"), [("train", {"train"}), ("dev", {"val"}), ("mini", set()), ("", set())])
def test_a_file_with_one_mark_is_evaluated_whole(tmp_path, mark, splits):
    file = read_annotations(sheet(tmp_path, [mark, mark]), "test")
    assert (ids(file), file.splits) == ("12", splits)


@pytest.mark.parametrize(
    ("marks", "role", "cause"),
    [
        (["test", "Testing"], "train", "every row is marked test, and such rows may not be trained on"),
        (["dev"], "train", "every row is marked val"),
        (["public_test"], "train", "every row is marked public_test"),
        (["test"], "val", "may not choose a checkpoint"),
        (["train", "val"], "test", "no row is marked test; its rows are marked train and val"),
        (["train", ""], "train", "line 3: split '' is not train, val or test"),
        (["train", "tset"], None, "line 3: split 'tset' is not"),
    ],
)
def test_rows_that_may_not_serve_are_refused(tmp_path, marks, role, cause):
    with pytest.raises(InputError, match=cause):
        read_annotations(sheet(tmp_path, marks), role)


def test_a_split_may_withhold_all_of_its_answers_but_not_some(tmp_path):
    path = sheet(tmp_path, ["test", "train", "train"])
    path.write_text(path.read_text().replace("A,test", ",test"))
    assert [read_annotations(path, role).has_answers for role in ("train", "test")] == [True, False]
    with pytest.raises(InputError, match="no answers in its test rows"):
        score(path, predictions(tmp_path, {1: 0}))
    path.write_text(path.read_text().replace("A,train", ",train", 1))
    with pytest.raises(InputError, match="line 3: answer '' is not"):
        read_annotations(path, "train")


@pytest.mark.parametrize(
    ("choices", "split", "accuracy"),
    [({3: 0, 4: 1}, "test", 50), ({2: 1}, "val", 0), ({1: 0, 2: 0, 3: 0, 4: 1}, "test", 50)],
)
def test_score_takes_the_split_that_was_predicted(tmp_path, choices, split, accuracy):
    path = sheet(tmp_path, ["train", "val", "test", "test"])
    result = qtgvqa("score", "--annotations", path, "--predictions", predictions(tmp_path, choices), "--json")
    assert json.loads(result.stdout)["avg_acc"] == accuracy
    assert f"split=split; every column is used. Rows marked {split}:" in result.stderr


def test_score_needs_the_whole_split(tmp_path):
    files = sheet(tmp_path, ["train", "test", "test"]), predictions(tmp_path, {1: 0, 2: 0})
    with pytest.raises(InputError, match="no prediction for record_id '3'"):
        score(*files)
    assert score(*files, skip_missing=True)["skipped"] == 1


def test_the_sheet_from_the_field(reference_data):
    file = read_annotations(reference_data / "field/questions/one_sheet.csv", "train")
    assert [question.video for question in file.questions] == ["a.mp4", "b.mp4"]


def test_one_sheet_serves_every_stage(toy, tmp_path):
    marks = {"train": range(36), "val": range(36, 45), "test": range(100, 118)}
    rows = [[*row, mark] for mark, videos in marks.items() for row in toy_rows(videos)]
    path = write_rows(tmp_path / "all.jsonl", rows, [*HEADER, "split"])
    assert "on 72 questions, validating on 18" in qtgvqa(*toy.train_command, "--annotations", path).stderr
    result = qtgvqa(*toy.eval_command, "--annotations", path)
    assert "Rows marked test: 36 of 126" in result.stderr
    assert "was trained on" not in result.stderr
    metrics = json.loads((toy.run / "metrics.json").read_text())
    assert score(path, toy.run / "predictions.csv")["per_type"] == metrics["per_type"]
    assert sum(row["count"] for row in metrics["per_type"].values()) == 36
