"""The seconds of its video that a question is about."""

import math
import re
from collections.abc import Sequence

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import segment_name
from qtgvqa.pipeline.datasets.sheets.roles import END, END_BESIDE_A_START, START, take
from qtgvqa.pipeline.datasets.sheets.rows import Oddity
from qtgvqa.pipeline.datasets.sheets.table import Table

_DECIMAL_COMMA = re.compile(r"\d+,\d+")
_LIKE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def with_segments(table: Table, videos: Sequence[str]) -> list[str]:
    """A row that leaves both times empty means its whole video."""
    start = take(table, "start", *START)
    end = take(table, "end", *(END_BESIDE_A_START if start else END))
    if not (start or end):
        return list(videos)
    if not (start and end):
        raise InputError(
            f"{table.path}: the column {table.spellings[start or end]} looks like the time of a segment, but a segment "
            "needs both start and end. Add the other, or name it with --column; or, to have this one ignored, "
            "rename it."
        )
    has_commas = any(map(_proves_decimal_comma, table.column(start) + table.column(end)))
    decimal_mark = "," if has_commas else "."
    names = []
    for (place, row), video in zip(table.rows, videos, strict=True):
        first = _seconds(row[start], decimal_mark, table.oddities.get((place, start)))
        last = _seconds(row[end], decimal_mark, table.oddities.get((place, end)))
        is_segment = 0 <= first < last < math.inf
        if not is_segment and (row[start] or row[end]):
            table.problems.append(
                f"{place}: {table.spellings[start]} {row[start]!r} and {table.spellings[end]} {row[end]!r} must be "
                "seconds from 0, such as 1.5, with no separator of thousands and with the start before the end"
            )
        names.append(segment_name(video, first, last) if is_segment else video)
    return names


def _proves_decimal_comma(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell)) and not _LIKE_THOUSANDS.fullmatch(cell)


def _seconds(text: str, decimal_mark: str, oddity: Oddity | None) -> float:
    if oddity and oddity.seconds is not None:
        return oddity.seconds + 0.0
    grouped = _LIKE_THOUSANDS.fullmatch(text)
    if grouped and grouped[1] != decimal_mark:
        return math.nan  # 1,250 may be a thousand times 1.25
    try:
        return float(text.replace(decimal_mark, ".")) + 0.0  # so that -0.0 is not a second name for 0.0
    except ValueError:
        return math.nan
