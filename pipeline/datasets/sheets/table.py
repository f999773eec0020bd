"""Rows with named columns, under the header that fits them. Every cell is text."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.sheets.rows import MAX_LINE_CHARACTERS, Row, delimited_rows, is_json, json_rows, read_text

MAX_CELL_CHARACTERS = 10_000
NANS = frozenset({"NaN", "nan", "<NA>"})  # how pandas writes a blank; "Nan", "NA" and "None" are words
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
    spellings: dict[str, str] = field(default_factory=dict)  # each column as the file writes it
    roles: dict[str, list[str]] = field(default_factory=dict)  # the columns that were taken, by what for
    nans: dict[str, str] = field(default_factory=dict)  # the first place where a column has NaN for a blank
    lettered_options: list[tuple[str, ...]] = field(default_factory=list)  # as written, if letters were taken off

    @property
    def places(self) -> list[str]:
        return [place for place, _ in self.rows]

    def column(self, name: str) -> list[str]:
        return [row[name] for _, row in self.rows]

    def has_values(self, name: str) -> bool:
        return bool(name) and any(row.get(name) for _, row in self.rows)

    @property
    def has_unnamed_values(self) -> bool:
        return any(row.get("") for _, row in self.rows)

    def columns_like(self, names: str) -> list[str]:
        """Those with one of the names "video|video_id", however its words are joined."""
        return [column for column in self.columns if squashed(column) in _squashed_names(names)]

    def column_like(self, name: str) -> str:
        """The name itself, unless the table has it only in another spelling."""
        return name if name in self.columns else next(iter(self.columns_like(name)), name)

    def raise_problems(self) -> None:
        if self.problems:
            count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems):,} problems"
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
    required = table.columns_like("|".join(table.header))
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


def squashed(name: str) -> str:
    """The same for start_time, starttime and start.time."""
    return re.sub(r"[\W_]+", "", name)


@lru_cache
def _squashed_names(names: str) -> frozenset[str]:
    return frozenset(map(squashed, names.split("|")))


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
        names = set(map(squashed, _names(cells)))
        for order, header in enumerate(headers):
            missing = [column for column in header if names.isdisjoint(_squashed_names(column))]
            found = len(header) - len(missing)
            rank = (1, not found, len(missing) - found) if missing else (0, order)
            fits.append(_Fit(rank, at, header, missing))
    return min(fits, key=lambda fit: fit.rank)


def _fill(table: Table, rows: list[Row]) -> None:
    header_place, header = rows[0]
    table.columns = written = _names(header)
    # A column that the header requires by one name goes by that name.
    required = {table.column_like(name): name for name in table.header if "|" not in name}
    table.columns = names = [required.get(name, name) for name in written]
    spellings = [" ".join(_cell_text(cell).split()) for cell in header] if isinstance(header, list) else []
    table.spellings = dict(zip(names, spellings, strict=True))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{table.path}: {header_place}: the column {', '.join(repeated)} is named twice")
    first_names = (written[0], spellings[0].lower())  # to tell most rows from a header quickly
    for place, cells in rows[1:]:
        if not isinstance(cells, list):
            table.problems.append(f"{place}: not a row like the others")
            continue
        texts = [_cell_text(cell) for cell in cells]
        if not NANS.isdisjoint(texts):
            texts = _without_nans(table, place, texts)
        if not any(texts) or (texts[0].lower() in first_names and _names(texts) == written):
            continue  # an empty row, or the header again where files were joined
        if (len(texts) < len(names) and any(names[len(texts) :])) or any(texts[len(names) :]):
            table.problems.append(f"{place}: {len(texts)} cells, but the header has {len(names)}")
        elif max(map(len, texts)) > MAX_CELL_CHARACTERS:
            table.problems.append(f"{place}: a cell is longer than {MAX_CELL_CHARACTERS:,} characters")
        elif _UNUSABLE_CHARACTER.search("".join(texts)):
            table.problems.append(f"{place}: holds a NUL or half of a Unicode character")
        else:
            table.rows.append((place, dict(zip(names, texts, strict=False))))


def _without_nans(table: Table, place: str, texts: list[str]) -> list[str]:
    for name, text in zip(table.columns, texts, strict=False):
        if text in NANS:
            table.nans.setdefault(name, place)
    return ["" if text in NANS else text for text in texts]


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
