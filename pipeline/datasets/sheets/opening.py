"""Opens a file of any format as a table, under the header that fits its rows."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.json_text import is_json, json_sheet
from qtgvqa.pipeline.datasets.sheets.rows import (
    MAX_LINE_CHARACTERS,
    Oddity,
    Row,
    Sheet,
    as_text,
    delimited_rows,
    digest,
    read_bytes,
)
from qtgvqa.pipeline.datasets.sheets.table import (
    MAX_CELL_CHARACTERS,
    NANS,
    Header,
    Table,
    column_list,
    column_name,
    squashed,
    squashed_names,
)

_HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t|"
_UNUSABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_PARQUET = b"PAR1"
_TOO_LONG = Oddity(f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters")
_cell_json = json.JSONEncoder(default=str).encode


def read_table(path: Path, *headers: Header, unread_keys: Sequence[str] = (), advice: str = "") -> Table:
    """Starts at the first row that names every column of a header. Bad rows go into `problems`.

    `advice` ends the message if there is no such row.
    """
    table = Table(path, "")
    sheet = _choose_sheet(table, _read_sheets(table, headers, unread_keys), headers)
    table.remarks += sheet.remarks
    rows = sheet.rows
    fit = _best_fit(rows, headers)
    if fit.missing:
        table.raise_problems()
        raise InputError(f"{path}: {_lack(rows, fit)} {advice}".rstrip())
    table.header = fit.header
    _fill(table, rows[fit.row :])
    title_places = {place for place, _ in rows[: fit.row + 1]}
    for (place, at), oddity in sheet.oddities.items():
        if at < len(table.columns) and place not in title_places:
            table.oddities[place, table.columns[at]] = oddity
    table.problems += [
        f"{place}: is filled in like a row, but stands above the header in {rows[fit.row][0]}"
        for place, cells in rows[: fit.row]
        if _is_like_data(cells, table)
    ]
    return table


def is_binary(content: bytes) -> bool:
    return content.startswith((*_WORKBOOK, _PARQUET))


def _read_sheets(table: Table, headers: Sequence[Header], unread_keys: Sequence[str]) -> list[Sheet]:
    """The format is told by the content, never by the file's name. The late imports keep reading text quick."""
    path = table.path
    content = read_bytes(path)
    table.sha256 = digest(content)
    if content.startswith(_PARQUET):
        from qtgvqa.pipeline.datasets.sheets.parquet import read_parquet

        table.is_parquet = True
        sheet, table.sha256 = read_parquet(path, content, unread_keys)
        return [sheet]
    if content.startswith(_WORKBOOK):
        from qtgvqa.pipeline.datasets.sheets.workbook import read_workbook

        return read_workbook(path, content)
    text = as_text(content, path)
    if not is_json(text):
        return [Sheet(list(delimited_rows(text, path, _separator(text, path, headers))))]

    @lru_cache
    def is_header(keys: tuple[str, ...]) -> bool:
        return not _best_fit([("", list(keys))], headers).missing

    return [json_sheet(text, path, table.problems, unread_keys, is_header)]


def _choose_sheet(table: Table, sheets: list[Sheet], headers: Sequence[Header]) -> Sheet:
    """The only one with a header; failing that, the nearest miss."""
    if len(sheets) < 2:
        return next(iter(sheets), Sheet([]))
    fitting = [sheet.name for sheet in sheets if not _best_fit(sheet.rows, headers).missing]
    if len(fitting) > 1:
        raise InputError(
            f"{table.path}: each of the sheets {', '.join(map(repr, fitting))} could be meant. Hide the others, or "
            "save each as a file of its own. Splits can share one sheet, with a column named split."
        )
    chosen = min(sheets, key=lambda sheet: _best_fit(sheet.rows, headers).rank)
    others = ", ".join(repr(sheet.name) for sheet in sheets if sheet is not chosen)
    table.remarks.append(f"only the sheet {chosen.name!r} is read, not {others}.")
    return chosen


def _lack(rows: list[Row], fit: "_Fit") -> str:
    names = ", ".join(name.partition("|")[0] for name in fit.missing)
    if fit.found >= min(2, len(fit.header) - 1):
        place, cells = rows[fit.row]
        return f"{place}: the header lacks the column {names}. It has {column_list(_spellings(cells))}."
    lack = f"found no header row with the columns {names}."
    if not _width(rows):
        return lack
    place, cells = max(rows[:_HEADER_SEARCH_ROWS], key=lambda row: _width([row]))
    return f"{lack} In {place}, there are {column_list(_spellings(cells))}."


def _width(rows: list[Row]) -> int:
    return max((sum(map(bool, _spellings(cells))) for _, cells in rows[:_HEADER_SEARCH_ROWS]), default=0)


def _is_like_data(cells: object, table: Table) -> bool:
    """A title fills few of the columns that every row needs."""
    required = table.columns_like("|".join(table.header))
    pairs = zip(table.columns, cells, strict=False) if isinstance(cells, list) else ()
    return sum(name in required and bool(_cell_text(cell)) for name, cell in pairs) >= min(len(table.header), 3)


def _separator(text: str, path: Path, headers: Sequence[Header]) -> str:
    def rank(separator: str) -> tuple[int, ...]:
        all_rows = delimited_rows(text[: 2 * MAX_LINE_CHARACTERS], path, separator, strict=False)
        rows = list(islice(all_rows, _HEADER_SEARCH_ROWS))
        fit = _best_fit(rows, headers)
        return (*fit.rank, -_width(rows) if fit.missing else 0)  # so that unknown names are listed one by one

    return min(_SEPARATORS, key=rank)


def _names(cells: object) -> list[str]:
    return [column_name(str(cell or "")) for cell in cells] if isinstance(cells, list) else []


def _spellings(cells: object) -> list[str]:
    return [" ".join(_cell_text(cell).split()) for cell in cells] if isinstance(cells, list) else []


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
            missing = [column for column in header if names.isdisjoint(squashed_names(column))]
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
    spellings = _spellings(header)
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
            continue
        if max(map(len, texts)) > MAX_CELL_CHARACTERS:
            texts = _without_long_cells(table, place, texts)
        if _UNUSABLE_CHARACTER.search("".join(texts)):
            table.problems.append(f"{place}: holds a NUL or half of a Unicode character")
        else:
            table.rows.append((place, dict(zip(names, texts, strict=False))))


def _without_long_cells(table: Table, place: str, texts: list[str]) -> list[str]:
    """Subtitles or embeddings may stand beside the questions, as long as they are not used."""
    for name, text in zip(table.columns, texts, strict=False):
        if len(text) > MAX_CELL_CHARACTERS:
            table.oddities[place, name] = _TOO_LONG
    return [text if len(text) <= MAX_CELL_CHARACTERS else text[:100] for text in texts]


def _without_nans(table: Table, place: str, texts: list[str]) -> list[str]:
    for name, text in zip(table.columns, texts, strict=False):
        if text in NANS:
            table.nans.setdefault(name, place)
    return ["" if text in NANS else text for text in texts]


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else _cell_json(cell)
