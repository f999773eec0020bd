"""predictions.csv, in SUTD-TrafficQA's submission format, and the checks on predictions in any format."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.submissions import STATED_ANSWER, read_submission
from qtgvqa.pipeline.datasets.table import read_table, whole_number

_COLUMNS = ("record_id", "predicted_answer")


def format_predictions(questions: Sequence[Question], predictions: Sequence[int]) -> bytes:
    return _as_csv(_COLUMNS, questions, [[index] for index in predictions])


def format_probabilities(questions: Sequence[Question], probabilities: Sequence[Sequence[float]]) -> bytes:
    columns = ["record_id", *(f"option{index}" for index in range(len(probabilities[0])))]
    return _as_csv(columns, questions, [[f"{value:.6g}" for value in row] for row in probabilities])


def _as_csv(columns: Sequence[str], questions: Sequence[Question], cells: Sequence[Sequence[object]]) -> bytes:
    text = io.StringIO()
    rows = ([as_cell(question.record_id), *row] for question, row in zip(questions, cells, strict=True))
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue().encode()


def read_predictions(path: Path, annotations: Annotations, skip_missing: bool = False) -> dict[str, int]:
    """By record id. Every question needs exactly one, since scoring a part would change the numbers."""
    table = read_submission(path, annotations) or read_table(path, _COLUMNS)
    questions = {question.record_id: question for question in annotations.questions}
    questions |= {as_cell(record_id): question for record_id, question in questions.items()}
    # pandas may have written the ids as 7.0 in either file.
    by_number = _by_whole_number(annotations.questions)
    places: dict[str, str] = {}
    chosen: dict[str, int] = {}
    for place, row in table.rows:
        question = questions.get(row["record_id"]) or by_number.get(whole_number(row["record_id"]))
        index = whole_number(row["predicted_answer"])
        if question is None:
            table.problems.append(f"{place}: record_id {row['record_id']!r} is not in {annotations.path}")
        elif (first := places.setdefault(question.record_id, place)) != place:
            table.problems.append(f"{place}: record_id {question.record_id!r} is already predicted in {first}")
        elif index is None or not 0 <= index < len(question.options):
            table.problems.append(
                f"{place}: predicted_answer {row['predicted_answer']!r} is not an index "
                f"from 0 to {len(question.options) - 1}"
            )
        elif (stated := row.get(STATED_ANSWER)) and whole_number(stated) != question.answer:
            # NExT-QA's scorer would trust it, and give another figure.
            table.problems.append(
                f"{place}: the answer is {stated} here, but {question.answer} in {annotations.path}, {question.place}"
            )
        else:
            chosen[question.record_id] = index
    table.problems += [
        f"no prediction for record_id {question.record_id!r}"
        for question in annotations.questions
        if question.record_id not in places and not (skip_missing and places)
    ]
    table.raise_problems()
    return chosen


def _by_whole_number(questions: Sequence[Question]) -> dict[int | None, Question]:
    """Only the numbers that a single id stands for."""
    numbers = [whole_number(question.record_id) for question in questions]
    counts = Counter(numbers)
    return {n: question for n, question in zip(numbers, questions, strict=True) if n is not None and counts[n] == 1}


def as_cell(record_id: str) -> str:
    """An apostrophe keeps a spreadsheet from running an id as a formula."""
    return f"'{record_id}" if re.match(r"'*(?!-\d+$)[=+\-@]", record_id) else record_id
