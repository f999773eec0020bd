"""Rows with named columns. Every cell is text."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.sheets.rows import (
    Oddity,
)

MAX_CELL_CHARACTERS = 10_000
NANS = frozenset({"NaN", "nan", "<NA>"})  # how pandas writes a blank; "Nan", "NA" and "None" are words
_MOST_COLUMNS_SHOWN = 40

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
    named: dict[str, list[str]] = field(default_factory=dict)  # the columns that the user or a layout gave a role
    oddities: dict[tuple[str, str], Oddity] = field(default_factory=dict)  # by place and column
    is_parquet: bool = False
    needs_video: bool = True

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
        return [column for column in self.columns if squashed(column) in squashed_names(names)]

    def column_like(self, name: str) -> str:
        """The name itself, unless the table has it only in another spelling."""
        return name if name in self.columns else next(iter(self.columns_like(name)), name)

    def add_column(self, name: str, cells: Iterable[str]) -> None:
        """Or replace the one of that name."""
        if name not in self.columns:
            self.columns.append(name)
            self.spellings[name] = name
        for (_, row), cell in zip(self.rows, cells, strict=True):
            row[name] = cell

    def _flaws(self) -> list[str]:
        """Of the cells that are used, which is all of them until columns have been given roles."""
        roles = self.roles or {"": self.columns}
        return [
            f"{place}: {oddity.flaw} (column {self.spellings[name]})"
            for (place, name), oddity in self.oddities.items()
            if oddity.flaw and any(name in names and role not in oddity.serves for role, names in roles.items())
        ]

    def raise_problems(self) -> None:
        if flaws := self._flaws():
            # What else is wrong with such a row most likely follows from its flaw.
            flawed = {flaw.partition(":")[0] for flaw in flaws}
            self.problems = flaws + [problem for problem in self.problems if problem.partition(":")[0] not in flawed]
        if self.problems:
            count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems):,} problems"
            raise InputError(f"{self.path}: {count}{listing(sorted(self.problems, key=_place), 200)}")


def _place(problem: str) -> float:
    match = re.match(r"(?:line|entry|row) (\d+)", problem)
    return int(match[1]) if match else math.inf


def column_list(spellings: Iterable[str]) -> str:
    names = [spelling[:60] for spelling in spellings if spelling]
    more = f" and {len(names) - _MOST_COLUMNS_SHOWN:,} more" if len(names) > _MOST_COLUMNS_SHOWN else ""
    return ", ".join(names[:_MOST_COLUMNS_SHOWN]) + more


def column_name(text: str) -> str:
    """Without regard to letter case, or to the separator between its words."""
    return re.sub(r"_(?=\d+$)", "", re.sub(r"[\s_-]+", "_", text.strip().lower()))


def squashed(name: str) -> str:
    """The same for start_time, starttime and start.time."""
    return re.sub(r"[\W_]+", "", name)


@lru_cache
def squashed_names(names: str) -> frozenset[str]:
    return frozenset(map(squashed, names.split("|")))


def whole_number(text: str) -> int | None:
    """Also "2.0" and "2.0e+00", which is how pandas and NumPy often write integers."""
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else None
