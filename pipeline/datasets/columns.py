"""The parts of a question, each read from a whole column. Bad cells go into the table's problems."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from qtgvqa.pipeline.datasets.question import segment_name
from qtgvqa.pipeline.datasets.table import Table
from qtgvqa.pipeline.errors import InputError

MAX_OPTIONS = 64

Options = tuple[str, ...]


class Columns(NamedTuple):
    """An entry for each row, in the order of a question's fields."""

    record_ids: Sequence[str]
    videos: Sequence[str]
    texts: Sequence[str]
    types: Sequence[str]
    options: Sequence[Options]
    answers: Sequence[int | None]


class Layout(NamedTuple):
    name: str
    header: tuple[str, ...]  # the columns that it is recognised by
    read: Callable[[Table], Columns]
    is_meant: Callable[[Table], bool] = lambda _: True  # False for a spreadsheet that happens to have those columns


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def read_filled(table: Table, name: str) -> list[str]:
    table.problems += [f"{place}: {name} is empty" for place, row in table.rows if not row[name]]
    return table.column(name)


def read_texts(table: Table, name: str) -> list[str]:
    return [*map(single_spaced, read_filled(table, name))]


def read_videos(table: Table, name: str) -> list[str]:
    videos = [*map(_video_name, read_filled(table, name))]
    table.problems += [
        f"{place}: {name} {video!r} leads out of the videos folder"
        for place, video in zip(table.places, videos, strict=True)
        if video.startswith("/") or ".." in video.split("/")
    ]
    return videos


@lru_cache(maxsize=1 << 17)
def _video_name(text: str) -> str:
    return str(PurePosixPath(text.replace("\\", "/")))


def read_segments(table: Table, videos: Sequence[str], start: str, end: str) -> list[str]:
    """A row that leaves both times empty means its whole video."""
    names = []
    for (place, row), video in zip(table.rows, videos, strict=True):
        first, last = _seconds(row[start]), _seconds(row[end])
        is_segment = 0 <= first < last < math.inf
        if not is_segment and (row[start] or row[end]):
            table.problems.append(
                f"{place}: {start} {row[start]!r} and {end} {row[end]!r} must be seconds from 0, such as 1.5, "
                "with the start before the end"
            )
        names.append(segment_name(video, first, last) if is_segment else video)
    return names


def _seconds(text: str) -> float:
    try:
        return float(text) + 0.0  # so that -0.0 is not a second name for 0.0
    except ValueError:
        return math.nan


def numbered_columns(table: Table, prefix: str, first: int) -> list[str]:
    count = sum(name.startswith(prefix) and name.removeprefix(prefix).isdecimal() for name in table.columns)
    return [f"{prefix}{first + offset}" for offset in range(count)]


def read_options(table: Table, names: Sequence[str]) -> list[Options]:
    """From a column for each option."""
    _limit_options(table, len(names))
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(f"{table.path}: the header lacks the column {missing[0]}")
    options = list(zip(*(map(single_spaced, table.column(name)) for name in names), strict=True))
    return _at_least_two(table, options)


def read_listed_options(table: Table, name: str, parse: Callable[[str], list[str]]) -> list[Options]:
    """From one cell a row. `parse` raises ValueError with the cause."""
    lists = []
    for place, row in table.rows:
        try:
            lists.append(tuple(map(single_spaced, parse(row[name]))))
        except ValueError as error:
            table.problems.append(f"{place}: {name} {error}")
            lists.append(())
    width = max(map(len, lists), default=0)
    _limit_options(table, width)
    return _at_least_two(table, [options and options + ("",) * (width - len(options)) for options in lists])


def _limit_options(table: Table, count: int) -> None:
    if count > MAX_OPTIONS:
        raise InputError(f"{table.path}: {count} options a question exceed the limit of {MAX_OPTIONS}")


def _at_least_two(table: Table, rows: list[Options]) -> list[Options]:
    table.problems += [
        f"{place}: fewer than two options are filled in"
        for place, options in zip(table.places, rows, strict=True)
        if options and len(options) - options.count("") < 2
    ]
    return rows
