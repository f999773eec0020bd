"""Ties a prediction to its question by content, since an id may be no more than a row's number."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.table import Table, whole_number

KEY = "question_key"


def question_key(question: Question) -> str:
    """Starts with a letter, so that no spreadsheet takes it for a number. Stored files depend on this form."""
    options = list(question.options)
    while options and not options[-1]:
        options.pop()  # how many blanks trail depends on the other rows
    content = json.dumps([question.video, question.text, options])
    return "k" + hashlib.sha256(content.encode()).hexdigest()[:12]


def follow_keys(table: Table, annotations: Annotations, predicted: Sequence[Question | None]) -> list[Question | None]:
    """Each row's question, given the one that its id names. A row without one goes into the table's problems."""
    keys = [key.lower() for key in table.column(KEY)]
    if all(question and question_key(question) == key for question, key in zip(predicted, keys, strict=True)):
        return list(predicted)
    questions: dict[str, list[Question]] = defaultdict(list)
    for question in annotations.questions:
        questions[question_key(question)].append(question)
    rows: dict[str, list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        rows[key].append(at)

    followed: list[Question | None] = [None] * len(keys)
    for key, positions in rows.items():
        for at, question in zip(positions, questions[key], strict=False):
            followed[at] = question
        table.problems += _problems(annotations, [table.rows[at] for at in positions], questions[key])
    return followed


def _problems(annotations: Annotations, rows: list[tuple[str, dict[str, str]]], questions: list[Question]) -> list[str]:
    """Of the predictions and the questions that share a key."""
    if not questions:
        return [
            f"{place}: the question that had record_id {row['record_id']!r} is no longer in {annotations.path} with "
            "the same video, text and options in the same order. Undo the edit, or run eval again"
            for place, row in rows
        ]
    if len(rows) > len(questions):
        return [f"{place}: its question is already predicted in {rows[0][0]}" for place, _ in rows[len(questions) :]]
    choices = {whole_number(row["predicted_answer"]) for _, row in rows}
    if len(choices) > 1 and len({(question.answer, question.type) for question in questions}) > 1:
        places = " and ".join(question.place for question in questions)
        return [
            f"{rows[0][0]}: {places} of {annotations.path} ask the same and were predicted differently. Rows have "
            "moved since, so it is unknown which prediction is whose. Run eval again"
        ]
    return []
