"""A column that says which rows are for training, validation and testing."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.roles import find, named_for, take, unclaimed
from qtgvqa.pipeline.datasets.sheets.table import Table

Split = Literal["train", "val", "test"]

_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}
_NAMES = "split|data_split|dataset_split|split_name"
_VAGUE_NAMES = "set|subset|dataset|partition|phase|stage|fold|mode|usage|train_test|train_or_test|train_val_test"
# Marks such as test_public and val_unseen count too.
_BARRED_MARKS = {"train": re.compile(r"(?<![a-z])(test|val|dev|eval|hold|held)"), "val": re.compile(r"(?<![a-z])test")}


def split_named(text: str) -> Split | None:
    return _SPLITS.get(text.lower().rstrip("."))


def holds_splits(table: Table, name: str) -> bool:
    return any(map(split_named, set(table.column(name))))


def read_marks(table: Table) -> list[str]:
    """Each row's split, or else what stands in its place. Empty without such a column."""
    vague = [name for name in unclaimed(table, _VAGUE_NAMES) if holds_splits(table, name)]
    plain = named_for(table, "split") or [name for name in find(table, _NAMES) if table.has_values(name)]
    if not (plain or vague):
        return []
    name = take(table, "split", "|".join(plain or vague), meaning=_mark)
    return [*map(_mark, table.column(name))]


def _mark(cell: str) -> str:
    return split_named(cell) or cell.lower()


def check_marks(table: Table, marks: list[str]) -> None:
    """One mark throughout divides nothing, so it may be anything."""
    if len(set(marks)) > 1:
        name = table.roles["split"][0]
        table.problems += [
            f"{place}: {table.spellings[name]} {row[name]!r} is not train, val or test"
            for (place, row), mark in zip(table.rows, marks, strict=True)
            if not split_named(mark)
        ]
        if not all(map(split_named, set(marks))):
            table.problems.append(f"if the column {table.spellings[name]} is no split, rename it to have it ignored.")


def require_rows_for(split: Split, marks: Collection[str], path: Path) -> None:
    """`marks` are the different ones in the file."""
    if len(marks) > 1 and split not in marks:
        raise InputError(f"{path}: no row is marked {split}; its rows are marked {' and '.join(sorted(marks))}")
    if len(marks) == 1 and split in _BARRED_MARKS:
        [mark] = marks
        if _BARRED_MARKS[split].search(mark):
            use = "be trained on" if split == "train" else "choose a checkpoint"
            raise InputError(f"{path}: every row is marked {mark}, and such rows may not {use}")
