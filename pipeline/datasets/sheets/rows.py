"""What every format is read into, the limits that they share, and the rows of delimited text."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import time, timedelta
from pathlib import Path
from typing import NamedTuple

from qtgvqa.pipeline.common.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARACTERS = 1_000_000
MAX_KEYS = 1000
MAX_CELLS = 50_000_000
_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"\s*')

Row = tuple[str, object]  # a place such as "line 3", and what stands there


class Oddity(NamedTuple):
    """Of a cell that is more than its text, as a date is. It matters only if the cell's column is used."""

    flaw: str = ""  # why the text may not be what the user saw
    serves: tuple[str, ...] = ()  # the roles in which that does no harm
    seconds: float | None = None  # its meaning as the time of a segment


class Sheet(NamedTuple):
    """A workbook may have several, and any other file has one."""

    rows: list[Row]
    name: str = ""
    oddities: Mapping[tuple[str, int], Oddity] = {}  # by a cell's place and its position in the row
    remarks: Sequence[str] = ()


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def as_text(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def seconds_of(value: time | timedelta) -> float:
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    return value.total_seconds()


def limit_unpacked(path: Path, *, size: int = 0, cells: int = 0) -> None:
    """A compressed file's own size says nothing of these."""
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of 1 GiB")
    if cells > MAX_CELLS:
        raise InputError(f"{path}: has more than the limit of {MAX_CELLS:,} cells")


def delimited_rows(text: str, path: Path, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """Without `strict`, they end at the first malformed one."""
    if separator == "\t" and _has_a_row_on_each_line(text):
        # Tab-separated files are often written without quoting, so a quote may just be a quote.
        for number, line in enumerate(lines(text, path), 1):
            yield f"line {number}", [*map(_unquoted, line.rstrip("\n").split("\t"))]
        return
    reader = csv.reader(lines(text, path), delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            if reader.line_num > start and any(_looks_like_rows(cell, separator, len(cells)) for cell in cells):
                raise csv.Error(f"it takes in the rows up to line {reader.line_num}")
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}: line {start}: a quoted cell is malformed or too long ({error})") from error


def _looks_like_rows(cell: str, separator: str, columns: int) -> bool:
    """Two stray quotes make one cell of everything between them, and leave as many cells as a row should have."""
    is_printed_list = cell.startswith(("[", "array([")) and cell.endswith(("]", ")"))
    return "\n" in cell and cell.count(separator) >= columns - 1 > 0 and not is_printed_list


def _has_a_row_on_each_line(text: str) -> bool:
    """From the first line with a tab, every line has as many."""
    if "\t" not in text:
        return False
    rest = io.StringIO(text[text.rfind("\n", 0, text.index("\t")) + 1 :], newline=None)
    return len({line.count("\t") for line in rest if line.strip()}) == 1


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def lines(text: str, path: Path) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}: line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield line
