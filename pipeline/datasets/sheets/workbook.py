"""The visible sheets of an .xlsx workbook, with each cell as its user saw it.

openpyxl is slower than calamine, but only it tells a cell's number format, without which 50% is read as 0.5.
"""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.rows import Oddity, Row, Sheet, limit_unpacked, seconds_of

# openpyxl passes on whatever its parts raise.
_DAMAGE = (BadZipFile, zlib.error, ParseError, EOFError, OSError, LookupError, TypeError, ValueError, RuntimeError)
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row [^>]*hidden="(?:1|true)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_PLAIN_FORMATS = ("general", "@")
_SIMPLE_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)(?:_.)?")
_TIMES = ("start", "end")
_RETYPE = "Format the column as Text, and type the cell again"
_NO_RESULT = "=", Oddity("a formula has no result yet. Open the workbook in a spreadsheet program, and save it")

_Cell = tuple[str, Oddity | None]


@lru_cache(maxsize=2)  # each stage of a command reads its files again, and a large workbook takes seconds
def read_workbook(path: Path, content: bytes) -> list[Sheet]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            return [sheet for sheet in _Workbook(path, content).sheets() if sheet.rows]
    except _DAMAGE as error:
        raise InputError(
            f"{path}: is not an .xlsx workbook, or is damaged or has a password ({error}). "
            "Save the sheet as .xlsx or as CSV UTF-8."
        ) from error


class _Workbook:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.content = content
        self.archive = ZipFile(io.BytesIO(content))
        limit_unpacked(path, size=sum(member.file_size for member in self.archive.infolist()))
        self.size = 0
        self.cells = 0

    def sheets(self) -> Iterator[Sheet]:
        for sheet in self._open(results=True).worksheets:
            if sheet.sheet_state == "visible":
                yield self._read(sheet)

    def _open(self, *, results: bool) -> Any:
        return load_workbook(io.BytesIO(self.content), read_only=True, data_only=results, keep_links=False)

    def _rows(self, sheet: Any) -> Iterator[tuple[int, Any]]:
        sheet.reset_dimensions()  # some programs state too few rows, and the rest would be dropped
        for number, cells in enumerate(sheet.iter_rows(), 1):
            self.cells += len(cells) or 1
            limit_unpacked(self.path, size=self.size, cells=self.cells)
            yield number, cells

    def _read(self, sheet: Any) -> Sheet:
        # In its streaming mode, openpyxl tells neither which cells are merged nor which results come from formulas.
        source = self.archive.read(sheet._worksheet_path)
        formulas = self._formulas(sheet.title) if _FORMULA.search(source) else set()
        awaits_calculation = b'fullCalcOnLoad="1"' in self.archive.read("xl/workbook.xml")
        texts: dict[int, list[str]] = {}
        oddities: dict[tuple[int, int], Oddity] = {}
        for number, cells in self._rows(sheet):
            row = []
            for at, cell in enumerate(cells):
                is_stand_in = (number, at) in formulas and _has_no_result(cell, awaits_calculation)
                text, oddity = _NO_RESULT if is_stand_in else _shown(cell)
                row.append(text)
                if oddity:
                    oddities[number, at] = oddity
            if any(row):
                texts[number] = row
                self.size += sum(map(len, row))  # a text is stored once, however many cells repeat it
        width = max(map(len, texts.values()), default=0)
        limit_unpacked(self.path, size=self.size, cells=width * len(texts))
        for row in texts.values():
            row += [""] * (width - len(row))
        _fill_merged(texts, oddities, source)

        def place(number: int) -> str:
            return f"row {number} of the sheet {sheet.title!r}"

        rows: list[Row] = [(place(number), row) for number, row in texts.items()]
        by_place = {(place(number), at): oddity for (number, at), oddity in oddities.items()}
        remarks = ["rows that are hidden or filtered out are read too."] if _HIDDEN_ROW.search(source) else []
        return Sheet(rows, sheet.title, by_place, remarks)

    def _formulas(self, title: str) -> set[tuple[int, int]]:
        rows = self._rows(self._open(results=False)[title])
        return {(number, at) for number, cells in rows for at, cell in enumerate(cells) if cell.data_type == "f"}


def _has_no_result(cell: Any, awaits_calculation: bool) -> bool:
    """Libraries that write formulas do not calculate them. They store nothing, or else 0."""
    if cell.value is None:
        return cell.data_type != "str"
    return awaits_calculation and cell.value == 0


def _fill_merged(texts: dict[int, list[str]], oddities: dict[tuple[int, int], Oddity], source: bytes) -> None:
    """A cell that is merged down several rows is seen in each of them, but stored in the first."""
    last = max(texts, default=0)
    for corners in _MERGED.findall(source, max(source.rfind(b"sheetData>"), 0)):
        (top, column), (bottom, _) = (coordinate_to_tuple(corner.decode()) for corner in corners)
        at = column - 1
        if at >= len(texts.get(top, [])):
            continue
        for number in filter(texts.__contains__, range(top + 1, min(bottom, last) + 1)):
            texts[number][at] = texts[top][at]
            if (top, at) in oddities:
                oddities[number, at] = oddities[top, at]


def _shown(cell: Any) -> _Cell:
    value = cell.value
    if value is None:
        return "", None
    if cell.data_type == "e":
        return value, Oddity(f"a cell shows the error {value}")
    if isinstance(value, str):
        return value.replace("_x000D_", ""), None  # how Excel stores a carriage return
    if isinstance(value, bool):
        return str(value).upper(), None
    if isinstance(value, time | timedelta):
        return str(value), _time(value, cell.number_format)
    if isinstance(value, date):
        return str(value), Oddity(f"a cell holds the date {value:%Y-%m-%d}, not text. {_RETYPE}", ("group",))
    return _number(value, cell.number_format)


def _number(value: float, number_format: str) -> _Cell:
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"  # a spreadsheet keeps 15 digits
    if number_format.lower() in _PLAIN_FORMATS:
        return plain, None
    if not (parts := _SIMPLE_FORMAT.fullmatch(number_format)):
        flaw = f"the number {plain} is shown in the format {number_format}, which is not read. {_RETYPE}"
        return plain, Oddity(flaw, (*_TIMES, "group"), float(plain))
    thousands, digits, decimals, percent = parts.groups("")
    number = Decimal(plain) * (100 if percent else 1)
    width = len(digits) + (len(decimals) + 1 if decimals else 0) + (number < 0)
    with localcontext(rounding=ROUND_HALF_UP):
        text = f"{number:0{width}{',' if thousands else ''}.{len(decimals)}f}{percent}"
    return text, None if percent else Oddity(seconds=float(plain))


def _time(value: time | timedelta, number_format: str) -> Oddity:
    """A spreadsheet takes a typed 1:30 for an hour and a half, and 25:30 for more than a day."""
    seconds = seconds_of(value)
    units = re.sub(r"\[\$.*?]", "", number_format.lower())
    hides_hours = seconds >= 3600 and "h" not in units and "[" not in units
    if "s" not in units or hides_hours or seconds >= 24 * 3600:
        return Oddity(
            f"a cell holds the time {value}, in hours, minutes and seconds, which may not be what was typed. "
            "Give a segment in seconds or as 0:01:30, and format any other column as Text",
            ("group",),
        )
    return Oddity(f"a cell holds the time {value}, not text. {_RETYPE}", (*_TIMES, "group"), seconds)
