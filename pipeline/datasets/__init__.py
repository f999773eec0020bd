"""Question files, the identity of questions, splits, and prediction files."""

from os import PathLike
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.sheets.split_column import Split

__all__ = ["Question", "read_questions"]


def read_questions(
    path: str | PathLike[str], split: Split | None = None, columns: NamedColumns | None = None
) -> list[Question]:
    """A file's questions as every stage reads them. `split` picks the rows that its split column marks so."""
    file = read_annotations(Path(path), columns=columns)
    if split is None:
        return file.questions
    if split not in file.splits:
        raise InputError(
            f"{path}: no row is marked {split!r}. For a file without a split column, leave `split` out, or have "
            "QuestionDataset.splits divide it."
        )
    return file.for_split(split).questions
