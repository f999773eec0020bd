"""The layout of a user's own spreadsheet."""

import ast
import json
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from string import ascii_lowercase

from qtgvqa.pipeline.datasets.answers import FROM_1, READINGS, Reading, read_answers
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
from qtgvqa.pipeline.datasets.table import Table, column_name
from qtgvqa.pipeline.datasets.types import read_types
from qtgvqa.pipeline.errors import InputError

_VIDEO = "video|video_id|video_name|video_file|video_path|filename|file_name|gif_name"
_QUESTION = "question|question_text"
_ID = "id|question_id|record_id|qid"
_TYPE = "type|question_type|q_type|category"
_STATED_READINGS = {column_name(reading.column): reading for reading in READINGS}
_ANSWER = "|".join(["answer|correct|correct_answer|correct_option|answer_index", *_STATED_READINGS])
_START, _END = "start|start_time", "end|end_time"
_OPTION_LIST = "options|choices"
_NUMBER_PREFIXES = ("option", "choice", "a")
_LETTER_PREFIXES = ("option_", "choice_", "")
# Every series of option columns, from 0, from 1 or from A, has one of these.
_OPTIONS = "|".join([_OPTION_LIST, *(f"{p}1" for p in _NUMBER_PREFIXES), *(f"{p}a" for p in _LETTER_PREFIXES)])
# What these mean would be lost if the file were read as NExT-QA's or TGIF-QA's.
OWN_COLUMNS = frozenset(f"{_START}|{_END}|{_ANSWER}".split("|")) - {"answer"}


def _read(table: Table) -> Columns:
    found = table.only_column(_OPTIONS)
    if found in _OPTION_LIST.split("|"):
        names, options = [found], read_listed_options(table, found, _split_options)
    else:
        names = _option_columns(table, found)
        options = read_options(table, names)
    _refuse_near_misses(table, names)
    record_id, answer = table.only_column(_ID), table.only_column(_ANSWER)
    return Columns(
        read_filled(table, record_id) if record_id else [str(number + 1) for number in range(len(table.rows))],
        _videos(table),
        read_texts(table, table.only_column(_QUESTION)),
        read_types(table, table.only_column(_TYPE)),
        options,
        read_answers(table, answer, options, *_readings(answer, names[0].endswith("0"))),
    )


def _videos(table: Table) -> list[str]:
    videos = read_videos(table, table.only_column(_VIDEO))
    start, end = table.only_column(_START), table.only_column(_END)
    if bool(start) != bool(end):
        raise InputError(f"{table.path}: a segment needs both start and end, but the header has only {start or end}")
    return read_segments(table, videos, start, end) if start else videos


def _option_columns(table: Table, found: str) -> list[str]:
    prefix = found[:-1]
    if found.endswith("1"):
        return numbered_columns(table, prefix, 0 if f"{prefix}0" in table.columns else 1)
    names = [prefix + letter for letter in ascii_lowercase]
    # One missing letter is a gap, to be reported. After two, a column such as x is no option.
    return names[: next((at for at in range(len(names)) if set(names[at : at + 2]).isdisjoint(table.columns)), None)]


def _refuse_near_misses(table: Table, options: list[str]) -> None:
    """Other columns are ignored, which for these would drop an option, or take a whole video for its segment."""
    for name in table.columns:
        if name in options or name in OWN_COLUMNS:
            continue
        if re.match(r"(option|choice)([\W_\d]|[a-z]$)", name) or (
            len(name) > 4 and get_close_matches(name, options, cutoff=0.75)
        ):
            meant = f"an option. Name it as {options[-1]} is named"
        elif re.match(r"(start|end)[\W_]", name) and not table.only_column(_START):
            meant = "the time of a segment. Name the two start and end, in seconds"
        else:
            continue
        raise InputError(f"{table.path}: the column {name} looks like {meant}; or, to have it ignored, rename it.")


def _split_options(cell: str) -> list[str]:
    if cell.startswith("["):
        # The second is how pandas writes a list.
        for parse in (partial(json.loads, parse_int=str, parse_float=str), ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                items = parse(cell)
                if items and all(item is None or isinstance(item, str) for item in items):
                    return [item or "" for item in items]
    if "|" not in cell:
        raise ValueError('is neither separated by bars, as in red|blue, nor a list of texts, as in ["red", "blue"]')
    return cell.split("|")


def _readings(answer: str, options_count_from_zero: bool) -> list[Reading]:
    if answer in _STATED_READINGS:
        return [_STATED_READINGS[answer]]
    # Columns from option1 settle nothing: TGIF-QA has them, with answers from 0.
    return [reading for reading in READINGS if not (options_count_from_zero and reading is FROM_1)]


SPREADSHEET = Layout("spreadsheet", (_VIDEO, _QUESTION, _OPTIONS), _read)
