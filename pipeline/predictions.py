"""predictions.csv, in SUTD-TrafficQA's submission format."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from qtgvqa.pipeline.datasets.annotations import Annotations, Question
from qtgvqa.pipeline.datasets.table import read_table, whole_number

_COLUMNS = ("record_id", "predicted_answer")


def format_predictions(questions: Sequence[Question], predictions: Sequence[int]) -> bytes:
    text = io.StringIO()
    ids = (_as_cell(question.record_id) for question in questions)
    csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *zip(ids, predictions, strict=True)])
    return text.getvalue().encode()


def read_predictions(path: Path, annotations: Annotations, skip_missing: bool = False) -> dict[str, int]:
    """By record id. Every question needs exactly one, since scoring a part would change the numbers."""
    table = read_table(path, _COLUMNS)
    questions = {question.record_id: question for question in annotations.questions}
    questions |= {_as_cell(record_id): question for record_id, question in questions.items()}
    places: dict[str, str] = {}
    chosen: dict[str, int] = {}
    for place, row in table.rows:
        question = questions.get(row["record_id"]) or questions.get(str(whole_number(row["record_id"])))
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
        else:
            chosen[question.record_id] = index
    table.problems += [
        f"no prediction for record_id {question.record_id!r}"
        for question in annotations.questions
        if question.record_id not in places and not (skip_missing and places)
    ]
    table.raise_problems()
    return chosen


def _as_cell(record_id: str) -> str:
    """An apostrophe keeps a spreadsheet from running an id as a formula."""
    return f"'{record_id}" if re.match(r"'*(?!-\d+$)[=+\-@]", record_id) else record_id
