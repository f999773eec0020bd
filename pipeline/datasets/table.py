"""Rows with named columns, under the header that fits them. Every cell is text."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qtgvqa.pipeline.datasets.rows import MAX_LINE_CHARACTERS, Row, delimited_rows, is_json, json_rows, read_text
from qtgvqa.pipeline.errors import InputError, listing

MAX_CELL_CHARACTERS = 10_000
_HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t|"
_UNUSABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")

Header = tuple[str, ...]  # required columns; "video|video_id" is one column with either name


@dataclass
class Table:
    path: Path
    sha256: str
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # what was inferred, for the user to check
    header: Header = ()  # the one that fitted

    @property
    def places(self) -> list[str]:
        return [place for place, _ in self.rows]

    def column(self, name: str) -> list[str]:
        return [row[name] for _, row in self.rows]

    def has_values(self, name: str) -> bool:
        return bool(name) and any(row.get(name) for _, row in self.rows)

    def only_column(self, names: str) -> str:
        """Which of "video|video_id" the table has; "" for none."""
        found = [name for name in names.split("|") if name in self.columns]
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the columns {' and '.join(found)} name the same thing. Keep one, and rename the rest."
            )
        return found[0] if found else ""

    def raise_problems(self) -> None:
        if self.problems:
            count = f"{len(self.problems):,} problem{'s' * (len(self.problems) > 1)}"
            raise InputError(f"{self.path}: {count}{listing(sorted(self.problems, key=_place), 200)}")


def _place(problem: str) -> float:
    match = re.match(r"(?:line|entry) (\d+)", problem)
    return int(match[1]) if match else math.inf


def read_table(path: Path, *headers: Header, unread_keys: Sequence[str] = ()) -> Table:
    """Starts at the first row that names every column of a header. Bad rows go into `problems`."""
    text, sha256 = read_text(path)
    table = Table(path, sha256)
    if is_json(text):
        rows = json_rows(text, path, table.problems, unread_keys)
    else:
        rows = list(delimited_rows(text, path, _separator(text, path, headers)))
    fit = _best_fit(rows, headers)
    if fit.missing:
        table.raise_problems()
        names = ", ".join(name.partition("|")[0] for name in fit.missing)
        if fit.found >= min(2, len(fit.header) - 1):
            raise InputError(f"{path}: {rows[fit.row][0]}: the header lacks the column {names}")
        raise InputError(f"{path}: found no header row with the columns {names}")
    table.header = fit.header
    _fill(table, rows[fit.row :])
    table.problems += [
        f"{place}: is filled in like a row, but stands above the header in {rows[fit.row][0]}"
        for place, cells in rows[: fit.row]
        if _is_like_data(cells, table)
    ]
    return table


def _is_like_data(cells: object, table: Table) -> bool:
    """A title fills few of the columns that every row needs."""
    required = "|".join(table.header).split("|")
    pairs = zip(table.columns, cells, strict=False) if isinstance(cells, list) else ()
    return sum(name in required and bool(_cell_text(cell)) for name, cell in pairs) >= min(len(table.header), 3)


def _separator(text: str, path: Path, headers: Sequence[Header]) -> str:
    def rank(separator: str) -> tuple[int, ...]:
        rows = delimited_rows(text[: 2 * MAX_LINE_CHARACTERS], path, separator, strict=False)
        return _best_fit(list(islice(rows, _HEADER_SEARCH_ROWS)), headers).rank

    return min(_SEPARATORS, key=rank)


def column_name(text: str) -> str:
    """Without regard to letter case, or to the separator between its words."""
    return re.sub(r"_(?=\d+$)", "", re.sub(r"[\s_-]+", "_", text.strip().lower()))


def _names(cells: object) -> list[str]:
    return [column_name(str(cell or "")) for cell in cells] if isinstance(cells, list) else []


class _Fit(NamedTuple):
    rank: tuple[int, ...]  # the lowest is best
    row: int
    header: Header
    missing: list[str]

    @property
    def found(self) -> int:
        return len(self.header) - len(self.missing)


def _best_fit(rows: list[Row], headers: Sequence[Header]) -> _Fit:
    """The first header that some row completes; failing that, the nearest miss, to name what it lacks."""
    fits = []
    for at, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS] or [("", None)]):
        names = set(_names(cells))
        for order, header in enumerate(headers):
            missing = [column for column in header if names.isdisjoint(column.split("|"))]
            found = len(header) - len(missing)
            rank = (1, not found, len(missing) - found) if missing else (0, order)
            fits.append(_Fit(rank, at, header, missing))
    return min(fits, key=lambda fit: fit.rank)


def _fill(table: Table, rows: list[Row]) -> None:
    header_place, header = rows[0]
    table.columns = names = _names(header)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{table.path}: {header_place}: the column {', '.join(repeated)} is named twice")
    for place, cells in rows[1:]:
        if not isinstance(cells, list):
            table.problems.append(f"{place}: not a row like the others")
            continue
        texts = [_cell_text(cell) for cell in cells]
        if not any(texts) or (texts[0].lower() == names[0] and _names(texts) == names):
            continue  # an empty row, or the header again where files were joined
        if (len(texts) < len(names) and any(names[len(texts) :])) or any(texts[len(names) :]):
            table.problems.append(f"{place}: {len(texts)} cells, but the header has {len(names)}")
        elif max(map(len, texts)) > MAX_CELL_CHARACTERS:
            table.problems.append(f"{place}: a cell is longer than {MAX_CELL_CHARACTERS:,} characters")
        elif _UNUSABLE_CHARACTER.search("".join(texts)):
            table.problems.append(f"{place}: holds a NUL or half of a Unicode character")
        else:
            table.rows.append((place, dict(zip(names, texts, strict=False))))


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else json.dumps(cell)


def whole_number(text: str) -> int | None:
    """Also "2.0" and "2.0e+00", which is how pandas and NumPy often write integers."""
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else None
