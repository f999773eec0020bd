"""Rows with named columns from JSON Lines, a JSON list, CSV or TSV. Every cell is text."""

import csv
import hashlib
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from qtgvqa.pipeline.errors import InputError, listing

MAX_FILE_BYTES = 1 << 30
MAX_CELL_CHARACTERS = 10_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_KEYS = 1000
_HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t|"
# Numbers stay as written, so that an option such as 1.50 is not changed.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_UNUSABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")

_Rows = list[tuple[str, object]]  # a place such as "line 3", and what stands there


@dataclass
class Table:
    path: Path
    sha256: str
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def raise_problems(self) -> None:
        if self.problems:
            count = f"{len(self.problems):,} problem{'s' * (len(self.problems) > 1)}"
            raise InputError(f"{self.path}: {count}{listing(sorted(self.problems, key=_place), 200)}")


def _place(problem: str) -> float:
    match = re.match(r"(?:line|entry) (\d+)", problem)
    return int(match[1]) if match else math.inf


def read_table(path: Path, required: Sequence[str]) -> Table:
    """The header is the first row that names every required column. Bad rows go into `problems`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB")
        content = path.read_bytes()
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error

    table = Table(path, hashlib.sha256(content).hexdigest())
    is_json = re.search(r'^\s*(\[\s*(["\[{]|\d+,)|\{\s*")', text[:10_000], re.MULTILINE)
    rows = _json_rows(text, table) if is_json else _delimited_rows(text, required, table)
    if rows and isinstance(rows[0][1], dict):
        rows = _objects_as_arrays(rows, path)
    header_at = _find_header(rows, required)
    if header_at is None:
        table.raise_problems()
        raise InputError(f"{path}: {_describe_missing_header(rows, required)}")
    _fill(table, rows[header_at:])
    return table


def _lines(text: str, path: Path) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}: line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _json_rows(text: str, table: Table) -> _Rows:
    if re.match(r"\s*\[\s*[\[{]", text):
        try:
            return [(f"entry {number}", entry) for number, entry in enumerate(_JSON.decode(text), 1)]
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{table.path}: not valid JSON ({error})") from error
    rows: _Rows = []
    for number, line in enumerate(_lines(text, table.path), 1):
        is_title = not rows and not line.lstrip().startswith(("[", "{"))
        if line.strip() and not is_title:
            try:
                rows.append((f"line {number}", _JSON.decode(line.rstrip("\n"))))
            except json.JSONDecodeError as error:
                table.problems.append(f"line {number}: not valid JSON ({error.msg} at column {error.colno})")
            except RecursionError:
                table.problems.append(f"line {number}: nested too deeply")
    return rows


def _delimited_rows(text: str, required: Sequence[str], table: Table) -> _Rows:
    def parse(separator: str, strict: bool) -> Iterator[tuple[str, object]]:
        reader = csv.reader(_lines(text, table.path), delimiter=separator, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for cells in reader:
                yield f"line {start}", cells
                start = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise InputError(
                    f"{table.path}: line {start}: a quoted cell is malformed or too long ({error})"
                ) from error

    def columns_found(separator: str) -> int:
        first_rows = islice(parse(separator, strict=False), _HEADER_SEARCH_ROWS)
        return max((len(set(required) & set(_names(cells))) for _, cells in first_rows), default=0)

    return list(parse(max(_SEPARATORS, key=columns_found), strict=True))


def _objects_as_arrays(rows: _Rows, path: Path) -> _Rows:
    keys = list(dict.fromkeys(key for _, row in rows if isinstance(row, dict) for key in row))
    if len(keys) > MAX_KEYS:
        raise InputError(f"{path}: its objects have {len(keys):,} different keys, above the limit of {MAX_KEYS:,}")
    arrays = [(place, [row.get(key) for key in keys] if isinstance(row, dict) else None) for place, row in rows]
    return [(rows[0][0], keys), *arrays]


def _names(cells: object) -> list[str]:
    """Column names without regard to letter case, or to the separator between their words."""
    if not isinstance(cells, list):
        return []
    names = (re.sub(r"[\s_-]+", "_", str(cell or "").strip().lower()) for cell in cells)
    return [re.sub(r"_(?=\d+$)", "", name) for name in names]


def _find_header(rows: _Rows, required: Sequence[str]) -> int | None:
    first_rows = enumerate(rows[:_HEADER_SEARCH_ROWS])
    return next((at for at, (_, cells) in first_rows if set(required) <= set(_names(cells))), None)


def _describe_missing_header(rows: _Rows, required: Sequence[str]) -> str:
    for place, cells in rows[:_HEADER_SEARCH_ROWS]:
        if 0 < len(missing := [name for name in required if name not in _names(cells)]) < len(required):
            return f"{place}: the header lacks the column {', '.join(missing)}"
    return f"found no header row with the columns {', '.join(required)}"


def _fill(table: Table, rows: _Rows) -> None:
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
