"""The parts of a question, each read from a whole column. Bad cells go into the table's problems."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.roles import GROUP, named_for, take, take_needed
from qtgvqa.pipeline.datasets.sheets.table import NANS, Table, squashed

MAX_OPTIONS = 64
_FLOAT_NAME = re.compile(r"\d+\.0")
_PADDED_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")  # pandas adds a .0, and spreadsheets drop the zeros in front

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
    video_names: str = ""  # a pattern for those of the published set, which tells it from others in its layout
    types: tuple[str, ...] = ()  # the published set's, where its videos' names are too plain to tell


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def read_filled(table: Table, name: str) -> list[str]:
    table.problems += [f"{place}: {name} is empty" for place, row in table.rows if not row[name]]
    return table.column(name)


def read_texts(table: Table, *tiers: str) -> list[str]:
    """The questions' own words."""
    return [*map(single_spaced, read_filled(table, take_needed(table, "question", *tiers)))]


def read_ids(table: Table, *tiers: str) -> list[str]:
    """Empty without such a column. Several that were named together are joined, as in video_3."""
    names = named_for(table, "id")
    if len(names) < 2:
        name = take(table, "id", *tiers)
        return read_filled(table, name) if name else []
    table.roles["id"] = names
    parts = [without_float_zeros(read_filled(table, name)) for name in names]
    return [*map("_".join, zip(*parts, strict=True))]


def read_groups(table: Table) -> list[str]:
    """In one spelling, since a group that is taken for two could lie on both sides of a split."""
    filled = [name for name in GROUP if table.has_values(table.column_like(name))]
    name = take(table, "group", *filled)
    return [*map(_group_name, table.column(name))] if name else [""] * len(table.rows)


@lru_cache(maxsize=1 << 17)
def _group_name(cell: str) -> str:
    name = "".join(normalize("NFKC", cell).casefold().split())
    number = _PADDED_NUMBER.fullmatch(name)
    return number[1] if number else name


def read_videos(table: Table, name: str) -> list[str]:
    videos = [*map(_video_name, without_float_zeros(read_filled(table, name)))]
    table.problems += [
        f"{place}: {name} {video!r} leads out of the videos folder"
        for place, video in zip(table.places, videos, strict=True)
        if video.startswith("/") or ".." in video.split("/")
    ]
    return videos


def without_float_zeros(names: list[str]) -> list[str]:
    """pandas writes a whole column of numbers as 101.0. Among other names, that is a name."""
    if all(_FLOAT_NAME.fullmatch(name) for name in names if name):
        return [name.removesuffix(".0") for name in names]
    return names


@lru_cache(maxsize=1 << 17)
def _video_name(text: str) -> str:
    return str(PurePosixPath(text.replace("\\", "/")))


def numbered_columns(table: Table, prefix: str, first: int) -> list[str]:
    found = {squashed(name) for name in table.columns if re.fullmatch(rf"{prefix}[\W_]*\d+\W*", name)}
    return [table.column_like(f"{prefix}{first + offset}") for offset in range(len(found))]


def read_options(table: Table, names: Sequence[str]) -> list[Options]:
    """From a column for each option."""
    _limit_options(table, len(names))
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(
            f"{table.path}: the header lacks the column {missing[0]}. "
            "If the options are all there, list their columns with --column options=NAME,NAME."
        )
    table.roles["options"] = list(names)
    options = list(zip(*(map(single_spaced, table.column(name)) for name in names), strict=True))
    return _at_least_two(table, options)


def read_listed_options(table: Table, name: str, parse: Callable[[str], list[str]]) -> list[Options]:
    """From one cell a row. `parse` raises ValueError with the cause."""
    table.roles["options"] = [name]
    lists = []
    for place, row in table.rows:
        try:
            options = tuple(map(single_spaced, parse(row[name])))
        except ValueError as error:
            table.problems.append(f"{place}: {name} {error}")
            options = ()
        if not NANS.isdisjoint(options):
            table.nans.setdefault(name, place)
        lists.append(blank_nans(options))
    width = max(map(len, lists), default=0)
    _limit_options(table, width)
    return _at_least_two(table, [options and options + ("",) * (width - len(options)) for options in lists])


def blank_nans(options: Iterable[str]) -> Options:
    return tuple("" if option in NANS else option for option in options)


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
