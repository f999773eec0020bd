"""Predictions in a data set's own format."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.sheets.benchmarks import EGOSCHEMA
from qtgvqa.pipeline.datasets.sheets.opening import is_binary
from qtgvqa.pipeline.datasets.sheets.published import NEXTQA, STAR
from qtgvqa.pipeline.datasets.sheets.rows import as_text, digest, read_bytes
from qtgvqa.pipeline.datasets.sheets.table import Table, squashed

STATED_ANSWER = "stated answer"  # the space keeps it apart from any column of a file
_STAR_TYPES = ("Interaction", "Sequence", "Prediction", "Feasibility")
_OBJECT_OF_CONTAINERS = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*[\[{]')
_OBJECT_OF_CELLS = re.compile(r"\s*\{[^{}]*\}\s*")
PREDICTION_NAMES = "predicted_answer|prediction|pred|response"

_Predictions = Iterable[tuple[Question, int]]
_Entry = tuple[object, object, object]  # a record id, its prediction, and the answer if the file states one
_Pairs = tuple[tuple[str, Any], ...]  # a JSON object, with any repeated keys still in it


def _write_nextqa(predictions: _Predictions) -> dict[str, Any]:
    return {
        question.record_id: {"prediction": index} | ({} if question.answer is None else {"answer": question.answer})
        for question, index in predictions
    }


def _read_nextqa(content: _Pairs) -> Iterator[_Entry]:
    for record_id, entry in content:
        yield record_id, _field(entry, "prediction"), _field(entry, "answer")


def _write_star(predictions: _Predictions) -> dict[str, Any]:
    content: dict[str, Any] = {name: [] for name in _STAR_TYPES}
    for question, index in predictions:
        content.setdefault(question.type, []).append({"question_id": question.record_id, "answer": index})
    return content


def _read_star(content: _Pairs) -> Iterator[_Entry]:
    for _, entries in content:
        for entry in entries if isinstance(entries, list) else [None]:
            yield _field(entry, "question_id"), _field(entry, "answer"), None


def _write_by_id(predictions: _Predictions) -> dict[str, Any]:
    return {question.record_id: index for question, index in predictions}


def _read_by_id(content: _Pairs) -> Iterator[_Entry]:
    for record_id, prediction in content:
        yield record_id, prediction, None


def _field(entry: object, key: str) -> object:
    return dict(entry).get(key) if isinstance(entry, tuple) else None


class _Format(NamedTuple):
    file_name: str
    shape: str
    write: Callable[[_Predictions], dict[str, Any]]
    read: Callable[[_Pairs], Iterator[_Entry]]


_BY_ID = _Format("submission-egoschema.json", '{"ID": 0}', _write_by_id, _read_by_id)  # read in every layout
_FORMATS = {
    EGOSCHEMA: _BY_ID,
    NEXTQA: _Format("submission-nextqa.json", '{"VIDEO_QID": {"prediction": 0}}', _write_nextqa, _read_nextqa),
    STAR: _Format("submission-star.json", '{"TYPE": [{"question_id": "ID", "answer": 0}]}', _write_star, _read_star),
}
SUBMISSION_FILES = tuple(own.file_name for own in _FORMATS.values())


def submission_names(annotations: Annotations) -> list[str]:
    own = _FORMATS.get(annotations.layout)
    return [own.file_name] if own else []


def submission_files(annotations: Annotations, predictions: Sequence[int]) -> dict[str, bytes]:
    """Empty for a set without a format of its own. Skipped questions are left out, never guessed."""
    if not (own := _FORMATS.get(annotations.layout)):
        return {}
    content = own.write(zip(annotations.questions, predictions, strict=True))
    return {own.file_name: f"{json.dumps(content, indent=2)}\n".encode()}


def read_submission(path: Path, annotations: Annotations) -> Table | None:
    """With the columns of predictions.csv. None for a file that is a table already."""
    content = read_bytes(path)
    if is_binary(content):
        return None
    text = as_text(content, path)
    if _OBJECT_OF_CONTAINERS.match(text) and annotations.layout in _FORMATS:
        own = _FORMATS[annotations.layout]
    elif _OBJECT_OF_CELLS.fullmatch(text):
        own = _BY_ID
    else:
        return None
    try:
        pairs = json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error
    table = Table(path, digest(content))
    names = set(map(squashed, PREDICTION_NAMES.split("|")))
    if own is _BY_ID and any(squashed(key.lower()) in names for key, _ in pairs):
        return None  # a table of one row, or of columns
    form = "the form" if own is _BY_ID else f"{annotations.layout.name}'s form"
    for number, (record_id, prediction, answer) in enumerate(own.read(pairs), 1):
        if isinstance(record_id, str) and isinstance(prediction, str):
            row = {"record_id": record_id.strip(), "predicted_answer": prediction.strip()}
            table.rows.append((f"entry {number}", row if answer is None else row | {STATED_ANSWER: str(answer)}))
        else:
            table.problems.append(f"entry {number}: not in {form}, {own.shape}")
    return table if table.rows else None
