"""The record of how a run divided a single sheet, by which evaluation finds the test rows even after edits."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.csv_text import as_cell, csv_bytes
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.splits import with_test_rows

SPLIT_FILE = "question-split.csv"


def format_split(parts: Mapping[str, Sequence[Question]]) -> bytes:
    rows = [
        [question.record_id, question.source, question.group, split]
        for split, questions in parts.items()
        for question in questions
    ]
    return csv_bytes([["record_id", "video", "group", "split"], *rows])


def with_recorded_split(sheet: Annotations, record: Path) -> Annotations:
    try:
        with record.open(encoding="utf-8-sig", newline="") as lines:
            is_tested = {row["video"]: row["split"] == "test" for row in csv.DictReader(lines)}
    except (FileNotFoundError, KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{record}: missing or damaged, and with it the list of test questions ({error})") from error
    divided = with_test_rows(sheet, lambda question: is_tested.get(as_cell(question.source), False))
    new = sum(as_cell(question.source) not in is_tested for question in sheet.questions)
    if new and divided is not sheet:
        say(f"{sheet.path}: leaving out {new:,} questions about videos that were added after the run made its split.")
    return divided
