"""Predictions keep to their questions when the sheet changes between `eval` and `score`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.predictions import prediction_files
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.score import score

ROWS = ["a,Wet?,Yes,No,0", "b,Wet?,Yes,No,1", "b,Wet?,No,Yes,0", "c,Dark?,Yes,No,1", "a,Wet?,Yes,No,0"]
HEADERS = {
    "no ids": "video,question,option0,option1,answer",
    "own ids": "id,video,question,option0,option1,answer",
    "SUTD": "record_id,vid_filename,q_body,option0,option1,answer",
}


def write_sheet(folder, kind, rows):
    numbered = rows if kind == "no ids" else [f"{number},{row}" for number, row in enumerate(rows, 1)]
    (folder / "a.csv").write_text("\n".join([HEADERS[kind], *numbered]))
    return folder / "a.csv"


def predict(file, choices):
    for name, content in prediction_files(file, choices).items():
        file.path.with_name(name).write_bytes(content)
    return file.path.with_name("predictions.csv")


@given(st.permutations(ROWS), st.sampled_from(list(HEADERS)))
def test_a_sorted_and_renumbered_sheet_scores_the_same(tmp_path_factory, rows, kind):
    folder = tmp_path_factory.mktemp("sheet")
    predictions = predict(read_annotations(write_sheet(folder, kind, ROWS)), [0, 1, 0, 0, 0])
    assert score(write_sheet(folder, kind, rows), predictions)["avg_acc"] == 80


@pytest.mark.parametrize("kind", HEADERS)
@pytest.mark.parametrize("edited", ["c,Dark?,No,Yes,0", "d,Dark?,Yes,No,1", "c,Light?,Yes,No,0"])
def test_an_edited_question_is_refused(tmp_path, kind, edited):
    predictions = predict(read_annotations(write_sheet(tmp_path, kind, ROWS)), [0, 1, 0, 1, 0])
    with pytest.raises(InputError, match="line 5: the question that had record_id '4' is no longer in"):
        score(write_sheet(tmp_path, kind, [*ROWS[:3], edited, ROWS[4]]), predictions)


def test_repeated_questions_that_cannot_be_told_apart_are_refused_once_moved(tmp_path):
    rows = ["a,Wet?,Yes,No,0", "a,Wet?,Yes,No,1", "b,Wet?,Yes,No,0"]
    predictions = predict(read_annotations(write_sheet(tmp_path, "no ids", rows)), [0, 1, 0])
    assert score(tmp_path / "a.csv", predictions)["avg_acc"] == 100
    with pytest.raises(InputError, match="unknown which prediction is whose"):
        score(write_sheet(tmp_path, "no ids", rows[::-1]), predictions)


def test_a_sorted_sheet_keeps_its_split(tmp_path):
    header, rows = "video,question,A,B,answer,split", ["a,Q,x,y,A,train", "b,Q,x,y,B,test"]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    predictions = predict(read_annotations(tmp_path / "a.csv", "test"), [1])
    (tmp_path / "a.csv").write_text("\n".join([header, *rows[::-1]]))
    assert score(tmp_path / "a.csv", predictions)["avg_acc"] == 100


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("no ids", "record_id,predicted_answer,question_key\n1,0,ke0ffcc9425ff\n"),
        ("SUTD", "record_id,predicted_answer\n1,0\n"),
    ],
)
def test_the_stored_form(tmp_path, kind, content):
    assert predict(read_annotations(write_sheet(tmp_path, kind, ROWS[:1])), [0]).read_text() == content


def test_keys_of_other_predictions_are_not_used(tmp_path, capsys):
    predictions = predict(read_annotations(write_sheet(tmp_path, "SUTD", ROWS[:2])), [0, 1])
    predictions.write_text("record_id,predicted_answer\n1,1\n2,0")
    assert score(write_sheet(tmp_path, "SUTD", ROWS[1::-1]), predictions)["avg_acc"] == 100
    assert "is of other predictions" in capsys.readouterr().err


def test_predictions_without_keys_go_by_row_number_and_say_so(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("record_id,predicted_answer\n2,1\n1,0")
    assert score(write_sheet(tmp_path, "no ids", ROWS[:2]), tmp_path / "p.csv")["avg_acc"] == 100
    assert "matched by row number" in capsys.readouterr().err
