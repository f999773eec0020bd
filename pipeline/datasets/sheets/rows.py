"""A file's text as rows of cells, from JSON Lines, a JSON list, or delimited text."""

import csv
import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARACTERS = 1_000_000
MAX_KEYS = 1000
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"\s*')

Row = tuple[str, object]  # a place such as "line 3", and what stands there


def read_text(path: Path) -> tuple[str, str]:
    """The text, and the SHA-256 of the file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB")
        content = path.read_bytes()
        if content.startswith(_WORKBOOK_SIGNATURES):
            raise InputError(f"{path}: is a workbook or an archive, not text. Save the sheet as CSV UTF-8.")
        return content.decode("utf-8-sig"), hashlib.sha256(content).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error


def is_json(text: str) -> bool:
    return bool(re.search(r'^\s*(\[\s*(["\[{]|\d+,)|\{\s*")', text[:10_000], re.MULTILINE))


def json_rows(text: str, path: Path, problems: list[str], unread_keys: Sequence[str]) -> list[Row]:
    """Objects become arrays under a row of their keys."""

    def as_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
        entry = dict(pairs)
        if len(entry) < len(pairs):
            raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        for key in unread_keys:
            if key in entry:
                entry[key] = None  # the key stays, to be listed as not used
        return entry

    # Numbers stay as written, so that an option such as 1.50 is not changed. A bare NaN is pandas' empty cell.
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=as_object,
    )
    rows: list[Row]
    if re.match(r"\s*\[\s*[\[{]", text):
        try:
            rows = [(f"entry {number}", entry) for number, entry in enumerate(decoder.decode(text), 1)]
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error})") from error
    else:
        rows = _json_lines(text, path, problems, decoder)
    return _objects_as_arrays(rows, path, problems) if rows and isinstance(rows[0][1], dict) else rows


def _json_lines(text: str, path: Path, problems: list[str], decoder: json.JSONDecoder) -> list[Row]:
    rows: list[Row] = []
    for number, line in enumerate(_lines(text, path), 1):
        is_title = not rows and not re.search(r'^\s*[\[{]|"\s*[:,]\s*["\d]', line)
        if line.strip() and not is_title:
            try:
                rows.append((f"line {number}", decoder.decode(line.rstrip("\n"))))
            except json.JSONDecodeError as error:
                problems.append(f"line {number}: not valid JSON ({error.msg} at column {error.colno})")
            except ValueError as error:
                problems.append(f"line {number}: {error}")
            except RecursionError:
                problems.append(f"line {number}: nested too deeply")
    return rows


def _objects_as_arrays(rows: list[Row], path: Path, problems: list[str]) -> list[Row]:
    objects = [(place, row) for place, row in rows if isinstance(row, dict)]
    counts = Counter(key for _, row in objects for key in row)
    if len(counts) > MAX_KEYS:
        raise InputError(f"{path}: its objects have {len(counts):,} different keys, above the limit of {MAX_KEYS:,}")

    @cache
    def commoner_lookalikes(key: str) -> list[str]:
        stem = key.rstrip("0123456789")
        others = [other for other in counts if counts[other] > counts[key] and other.rstrip("0123456789") != stem]
        return get_close_matches(key, others, cutoff=0.85) if len(key) < 100 else []

    # A key that is left out means a blank, so one that is misspelt would blank an option.
    problems += [
        f"{place}: has the key {key!r}, where others have {meant!r}"
        for place, row in objects
        if len(row) < len(counts)
        for key in row
        for meant in commoner_lookalikes(key)
        if meant not in row
    ]
    arrays = [(place, [*map(row.get, counts)] if isinstance(row, dict) else None) for place, row in rows]
    return [(rows[0][0], list(counts)), *arrays]


def delimited_rows(text: str, path: Path, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """Without `strict`, they end at the first malformed one."""
    if separator == "\t" and _has_a_row_on_each_line(text):
        # Tab-separated files are often written without quoting, so a quote may just be a quote.
        for number, line in enumerate(_lines(text, path), 1):
            yield f"line {number}", [*map(_unquoted, line.rstrip("\n").split("\t"))]
        return
    reader = csv.reader(_lines(text, path), delimiter=separator, skipinitialspace=True, strict=strict)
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
    lines = io.StringIO(text[text.rfind("\n", 0, text.index("\t")) + 1 :], newline=None)
    return len({line.count("\t") for line in lines if line.strip()}) == 1


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _lines(text: str, path: Path) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}: line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield line
