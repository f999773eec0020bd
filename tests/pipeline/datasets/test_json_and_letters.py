"""JSON as programs print it, for questions and for predictions, and predictions that are letters."""

import json

import pytest

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.matching import read_predictions
from qtgvqa.pipeline.datasets.reading import read_annotations

QUESTIONS = [
    {"id": f"q{at}", "video": f"v{at}", "question": "Q", "options": ["x", "y", "z"], "answer": "ABC"[at % 3]}
    for at in range(30)
]
RIGHT = {f"q{at}": at % 3 for at in range(30)}


def without_id(entry):
    return {key: value for key, value in entry.items() if key != "id"}


SHAPES = {
    "list": lambda entries, indent: json.dumps(entries, indent=indent),
    "wrapped": lambda entries, indent: json.dumps({"info": {"v": 1}, "data": entries}, indent=indent),
    "keyed": lambda entries, indent: json.dumps({entry["id"]: without_id(entry) for entry in entries}, indent=indent),
    "in turn": lambda entries, indent: "\n".join(json.dumps(entry, indent=indent) for entry in entries),
    "a line each": lambda entries, _: '{"data": [\n' + ",\n".join(map(json.dumps, entries)) + "\n]}",
    "columns": lambda entries, indent: json.dumps(
        {key: {str(at): entry[key] for at, entry in enumerate(entries)} for key in entries[0]}, indent=indent
    ),
}


def write(path, text):
    path.write_text(text)
    return path


@pytest.fixture
def questions(tmp_path):
    return read_annotations(write(tmp_path / "questions", json.dumps(QUESTIONS)))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_alike(tmp_path, questions, shape, indent):
    assert read_annotations(write(tmp_path / "a", SHAPES[shape](QUESTIONS, indent))).questions == questions.questions
    entries = [{"id": record_id, "prediction": index} for record_id, index in RIGHT.items()]
    assert read_predictions(write(tmp_path / "p", SHAPES[shape](entries, indent)), questions) == RIGHT


@pytest.mark.parametrize("shape", SHAPES)
def test_broken_json_gets_one_message(tmp_path, shape):
    text = SHAPES[shape](QUESTIONS, 2).replace('"v7"', "v7")
    line = text[: text.index("v7")].count("\n") + 1
    with pytest.raises(InputError, match=rf"^[^\n]*not valid JSON \(Expecting value: line {line} [^\n]*$"):
        read_annotations(write(tmp_path / "a", text))


def test_a_wrapper_may_not_hide_a_split(tmp_path):
    with pytest.raises(InputError, match="each of its lists 'train', 'test' could be meant"):
        read_annotations(write(tmp_path / "a", json.dumps({"train": QUESTIONS, "test": QUESTIONS})))
    with pytest.raises(InputError, match="every row is marked test"):
        read_annotations(write(tmp_path / "a", json.dumps({"split": "test", "data": QUESTIONS})), "train")


def test_lists_under_each_video(tmp_path):
    entry = {"question": "Q", "options": ["x", "y"]}
    path = write(tmp_path / "a", json.dumps({"a": [entry], "b": [entry, entry]}))
    assert [question.video for question in read_annotations(path, columns={"video": "key"}).questions] == [*"abb"]


@pytest.mark.parametrize("form", ["{}", "({})", "{}.", "Option {}"])
@pytest.mark.parametrize("letters", ["ABC", "abc"])
def test_predictions_may_be_letters(tmp_path, questions, form, letters):
    cells = {record_id: form.format(letters[index]) for record_id, index in RIGHT.items()}
    text = "record_id,predicted_answer\n" + "".join(f"{record_id},{cell}\n" for record_id, cell in cells.items())
    assert read_predictions(write(tmp_path / "p", text), questions) == RIGHT
    assert read_predictions(write(tmp_path / "p", json.dumps(cells, indent=1)), questions) == RIGHT


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        (dict.fromkeys(RIGHT, "A") | {"q3": "D"}, "1 problem\n  entry 4: .*'D' is not a letter from A to C"),
        (dict.fromkeys(RIGHT, "A") | {"q3": 2}, "1 problem\n  entry 4: .*'2' is not a letter"),
        (dict.fromkeys(RIGHT, "a van"), "such as 'a van', are neither letters nor indices from 0$"),
        (dict.fromkeys(range(30), 0), "none of its ids, such as '0', is in .* like 'q0'$"),
    ],
)
def test_bad_predictions_get_a_short_message(tmp_path, questions, predictions, cause):
    with pytest.raises(InputError, match=cause):
        read_predictions(write(tmp_path / "p", json.dumps(predictions)), questions)


def test_letters_that_may_be_the_options_themselves_are_refused(tmp_path):
    file = read_annotations(write(tmp_path / "a", "video,question,options\nv,Q,b|a"))
    with pytest.raises(InputError, match="letters or the options' own texts"):
        read_predictions(write(tmp_path / "p", '{"1": "a"}'), file)
    assert read_predictions(write(tmp_path / "p", '{"1": "A"}'), file) == {"1": 0}
