"""The layout of a user's own spreadsheet."""

from contextlib import suppress
from pathlib import PurePosixPath
from string import ascii_lowercase

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.answers import read_answers, readings_of
from qtgvqa.pipeline.datasets.sheets.columns import (
    Columns,
    Layout,
    Options,
    blank_nans,
    numbered_columns,
    read_filled,
    read_listed_options,
    read_options,
    read_texts,
    read_videos,
)
from qtgvqa.pipeline.datasets.sheets.option_lists import split_options, without_letters
from qtgvqa.pipeline.datasets.sheets.roles import ANSWER, END, ID, QUESTION, START, TYPE, VIDEO, find, take
from qtgvqa.pipeline.datasets.sheets.segments import with_segments
from qtgvqa.pipeline.datasets.sheets.table import Table, squashed
from qtgvqa.pipeline.datasets.sheets.types import read_types

_OPTION_LISTS = ("options|choices", "candidates|answer_options|answer_choices|option_list")
# Every series of option columns, from 0, from 1 or from A, has one of these.
_OPTION_SERIES = (
    "option1|choice1|a1|option_a|choice_a|a",
    "opt1|candidate1|answer1|ans1|opt_a|candidate_a|answer_a|ans_a",
)
_OPTIONS = tuple(map("|".join, zip(_OPTION_LISTS, _OPTION_SERIES, strict=True)))
# A file with one of these is not NExT-QA's or TGIF-QA's own.
OWN_COLUMNS = frozenset(f"{START[0]}|{END[0]}|{ANSWER[0]}".split("|")) - {"answer"}


def _read(table: Table) -> Columns:
    question, answer = take(table, "question", *QUESTION), take(table, "answer", *ANSWER)
    option_columns = _option_columns(table)
    row_numbers = _pass_over_empty_entries(table, question, answer, option_columns)
    written = _read_options(table, option_columns)
    options = without_letters(written)
    if options != written:
        table.lettered_options = written
    record_id = take(table, "id", *ID)
    return Columns(
        read_filled(table, record_id) if record_id else row_numbers,
        with_segments(table, read_videos(table, _video_column(table))),
        read_texts(table, question),
        read_types(table, take(table, "type", *TYPE)),
        options,
        read_answers(table, answer, options, *readings_of(answer, option_columns[0])),
    )


def _video_column(table: Table) -> str:
    if {"video_id", "videoid", "task_type"}.issubset(table.columns):
        return take(table, "video", "videoid")  # Video-MME numbers its videos in video_id, and names them in videoID
    return take(table, "video", *VIDEO, meaning=_bare_name)


def _bare_name(video: str) -> str:
    return PurePosixPath(video.replace("\\", "/")).stem


def _option_columns(table: Table) -> list[str]:
    """One column of lists, or a column for each option."""
    found, *others = find(table, *_OPTIONS)
    if others:
        names = " and ".join(table.spellings[name] for name in (found, *others))
        raise InputError(f"{table.path}: the columns {names} name the same thing. Keep one, and rename the rest.")
    if found in table.columns_like("|".join(_OPTION_LISTS)):
        return [found]
    prefix = squashed(found)[:-1]
    if squashed(found).endswith("1"):
        return numbered_columns(table, prefix, 0 if table.columns_like(f"{prefix}0") else 1)
    return _lettered_columns(table, f"{prefix}_" if prefix else "")


def _lettered_columns(table: Table, prefix: str) -> list[str]:
    names = [table.column_like(prefix + letter) for letter in ascii_lowercase]
    # One missing letter is a gap, to be reported. After two, a column such as x is no option.
    return names[: next((at for at in range(len(names)) if set(names[at : at + 2]).isdisjoint(table.columns)), None)]


def _read_options(table: Table, names: list[str]) -> list[Options]:
    if names[0] in table.columns_like("|".join(_OPTION_LISTS)):
        return read_listed_options(table, names[0], split_options)
    return read_options(table, names)


def _pass_over_empty_entries(table: Table, question: str, answer: str, options: list[str]) -> list[str]:
    """Those with no question, option or answer, which MLVU has. Returns the row numbers of the others."""

    def is_empty(row: dict[str, str]) -> bool:
        if row[question] or (answer and row[answer]):
            return False
        return all(_is_blank(row.get(name, "")) for name in options)

    kept, numbers, empty = [], [], []
    for number, (place, row) in enumerate(table.rows, 1):
        if is_empty(row):
            empty.append(place)
        else:
            kept.append((place, row))
            numbers.append(str(number))
    table.rows = kept
    if empty:
        more = f" and {len(empty) - 20:,} more" if len(empty) > 20 else ""
        table.remarks.append(f"passing over {', '.join(empty[:20])}{more}, with no question, option or answer.")
    return numbers


def _is_blank(cell: str) -> bool:
    with suppress(ValueError):
        return not any(blank_nans(split_options(cell)))
    return cell in ("", "[]")


SPREADSHEET = Layout("spreadsheet", ("|".join(VIDEO), "|".join(QUESTION), "|".join(_OPTIONS)), _read)
