"""The record of how a run divided a single sheet, by which evaluation finds the test rows even after edits."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.csv_text import as_cell, csv_bytes
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.predictions import KEY, question_key
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.splits import is_divided

SPLIT_FILE = "question-split.csv"


def format_split(parts: Mapping[str, Sequence[Question]]) -> bytes:
    rows = [
        [question.record_id, question.source, question.group, split, question_key(question)]
        for split, questions in parts.items()
        for question in questions
    ]
    return csv_bytes([["record_id", "video", "group", "split", KEY], *rows])


def with_recorded_split(file: Annotations, record: Path, sheet: Path | None = None) -> Annotations:
    """The sheet, known by its place or by its questions, as if it had a split column. Any other file stays whole."""
    if is_divided(file):
        return file
    try:
        with record.open(encoding="utf-8-sig", newline="") as lines:
            rows = [(row["video"], row["split"], row[KEY]) for row in csv.DictReader(lines)]
    except (FileNotFoundError, KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{record}: missing or damaged, and with it the list of test questions ({error})") from error
    sides = {video: "test" if split == "test" else "train" for video, split, _ in rows}
    marks = {question.record_id: sides.get(as_cell(question.source), "new") for question in file.questions}
    used = {key for _, split, key in rows if split != "test"}
    is_in_its_place = sheet is not None and sheet.resolve() == file.path.resolve()
    is_the_sheet = is_in_its_place or not used.isdisjoint(map(question_key, file.questions))
    if not is_the_sheet or "test" not in marks.values():
        return file
    if new := sum(mark == "new" for mark in marks.values()):
        say(f"{file.path}: leaving out {new:,} questions about videos that were added after the run made its split.")
    return replace(file, marks=marks)
