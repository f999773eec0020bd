"""Writes CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Text stays text in a spreadsheet."""
    text = io.StringIO()
    cells = ([as_cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode(errors="backslashreplace")  # a file's name may be no Unicode


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{text}" if re.match(r"'*(?!-\d+$)[=+\-@]", text) else text
