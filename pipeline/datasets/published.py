"""The layouts of published data sets."""

import json
import re

from qtgvqa.pipeline.datasets.answers import FROM_0, TEXT, read_answers
from qtgvqa.pipeline.datasets.columns import (
    Columns,
    Layout,
    numbered_columns,
    read_filled,
    read_listed_options,
    read_options,
    read_segments,
    read_texts,
    read_videos,
)
from qtgvqa.pipeline.datasets.spreadsheet import OWN_COLUMNS
from qtgvqa.pipeline.datasets.table import Table, whole_number
from qtgvqa.pipeline.datasets.types import checked_types, read_types

# Scene graphs and programs, which are nearly all of a STAR file.
STAR_UNREAD_KEYS = ("situations", "question_program", "choice_program")
_TGIF_TYPES = {"ACTION": "Action", "TRANS": "Transition"}


def _read_sutd(table: Table) -> Columns:
    options = read_options(table, numbered_columns(table, "option", 0))
    return Columns(
        read_filled(table, "record_id"),
        read_videos(table, "vid_filename"),
        read_texts(table, "q_body"),
        read_types(table, "q_type"),
        options,
        read_answers(table, "answer", options, FROM_0),
    )


def _read_nextqa(table: Table) -> Columns:
    video = table.only_column("video|video_id")
    options = read_options(table, numbered_columns(table, "a", 0))
    return Columns(
        [f"{name}_{qid}" for name, qid in zip(table.column(video), read_filled(table, "qid"), strict=True)],
        read_videos(table, video),
        read_texts(table, "question"),
        read_types(table, "type"),
        options,
        read_answers(table, "answer", options, FROM_0),
    )


def _read_star(table: Table) -> Columns:
    record_ids = read_filled(table, "question_id")
    options = read_listed_options(table, "choices", _star_choices)
    return Columns(
        record_ids,
        read_segments(table, read_videos(table, "video_id"), "start", "end"),
        read_texts(table, "question"),
        checked_types(table, "type in question_id", [record_id.partition("_")[0] for record_id in record_ids]),
        options,
        read_answers(table, "answer", options, TEXT),
    )


def _star_choices(cell: str) -> list[str]:
    """In the order of their ids, which is what a submission names."""
    try:
        choices = json.loads(cell, parse_int=str, parse_float=str)
        by_id = {whole_number(choice["choice_id"]): choice["choice"].strip() for choice in choices}
        if choices:
            return [by_id[index] for index in range(len(choices))]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise ValueError('is not a list of {"choice_id", "choice"} with each id from 0 once, as in STAR')


def _read_tgif(table: Table) -> Columns:
    record_ids = read_filled(table, "vid_id")
    prefixes = [re.sub(r"\d+$", "", record_id) for record_id in record_ids]
    options = read_options(table, numbered_columns(table, "a", 1))
    return Columns(
        record_ids,
        read_videos(table, "gif_name"),
        read_texts(table, "question"),
        checked_types(table, "type in vid_id", [_TGIF_TYPES.get(prefix.upper(), prefix) for prefix in prefixes]),
        options,
        read_answers(table, "answer", options, FROM_0),  # although the columns count from a1
    )


def _has_no_spreadsheet_column(table: Table) -> bool:
    return OWN_COLUMNS.isdisjoint(table.columns)


def _has_star_choices(table: Table) -> bool:
    return not table.rows or any("choice_id" in cell for cell in table.column("choices"))


SUTD = Layout("SUTD-TrafficQA", ("record_id", "vid_filename", "q_body", "option0", "option1"), _read_sutd)
NEXTQA = Layout(  # and IntentQA
    "NExT-QA", ("video|video_id", "question", "qid", "type", "a0", "a1"), _read_nextqa, _has_no_spreadsheet_column
)
STAR = Layout("STAR", ("question_id", "video_id", "start", "end", "question", "choices"), _read_star, _has_star_choices)
TGIF = Layout("TGIF-QA", ("gif_name", "question", "a1", "a2", "vid_id"), _read_tgif, _has_no_spreadsheet_column)
