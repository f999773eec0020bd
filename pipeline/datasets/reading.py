"""Reads an annotation file, whose layout is recognised by its columns."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.sheets.benchmarks import EGOSCHEMA, MLVU, PERCEPTION_TEST, TEMPCOMPASS
from qtgvqa.pipeline.datasets.sheets.columns import Columns, Layout, read_groups
from qtgvqa.pipeline.datasets.sheets.companions import read_with_companions
from qtgvqa.pipeline.datasets.sheets.named import NamedColumns, name_columns, with_usual
from qtgvqa.pipeline.datasets.sheets.near_misses import check_unused_columns
from qtgvqa.pipeline.datasets.sheets.opening import read_table
from qtgvqa.pipeline.datasets.sheets.published import (
    NEXTQA,
    STAR,
    STAR_UNREAD_KEYS,
    SUTD,
    TGIF,
    is_published,
)
from qtgvqa.pipeline.datasets.sheets.roles import describe, used
from qtgvqa.pipeline.datasets.sheets.split_column import Split, check_marks, read_marks
from qtgvqa.pipeline.datasets.sheets.spreadsheet import SPREADSHEET, spreadsheet_headers
from qtgvqa.pipeline.datasets.sheets.table import Table

_BEFORE_A_SPREADSHEET = (SUTD, NEXTQA, STAR, TGIF)  # the first whose header fits decides
_AFTER_A_SPREADSHEET = (EGOSCHEMA, TEMPCOMPASS)
_LIKE_A_SPREADSHEET = (PERCEPTION_TEST, MLVU)  # told from one by their cells
_ADVICE = "Name your own with --column ROLE=NAME, as in --column video=clip_url."


def read_annotations(
    path: Path,
    split: Split | None = None,
    columns: NamedColumns | None = None,
    *,
    usual_columns: NamedColumns | None = None,
    needs_video: bool = True,
) -> Annotations:
    """With `split`, only the rows that may serve in that role. Raises InputError with every bad row at once.

    The file must have the `columns`. The `usual_columns` count for the other roles, and only where it has them.
    Without `needs_video`, a spreadsheet may name no videos, and each question's is then "".
    """
    wanted = with_usual(columns or {}, usual_columns or {})
    table = _read_table(path, wanted, needs_video)
    named_columns = name_columns(table, wanted, required=columns or {})
    layout = _layout_of(table)
    cells = layout.read(table)
    marks = read_marks(table)
    check_marks(table, marks)
    groups = read_groups(table)
    check_unused_columns(table)
    questions = _questions(table, layout, cells, groups)
    _check_ids(table, questions)
    _point_out_nans(table)
    table.raise_problems()
    if not questions:
        raise InputError(f"{path}: has no questions")
    file = Annotations(
        path,
        table.sha256,
        questions,
        layout=layout,
        remarks=table.remarks,
        columns=describe(table),
        type_column=table.roles.get("type", [""])[0],
        has_ids="id" in table.roles,
        marks=dict(zip(cells.record_ids, marks, strict=False)),
        named_columns=named_columns,
    )
    return file.for_split(split) if split else file


def _read_table(path: Path, named: NamedColumns, needs_video: bool) -> Table:
    usual, *without_video = spreadsheet_headers(named, needs_video)
    before = [layout.header for layout in _BEFORE_A_SPREADSHEET]
    after = [layout.header for layout in _AFTER_A_SPREADSHEET]

    def read(file: Path) -> Table:
        return read_table(file, *before, usual, *after, *without_video, unread_keys=STAR_UNREAD_KEYS, advice=_ADVICE)

    table = read_with_companions(path, read)
    table.needs_video = needs_video
    return table


def _layout_of(table: Table) -> Layout:
    by_header = [layout for layout in _BEFORE_A_SPREADSHEET + _AFTER_A_SPREADSHEET if layout.header == table.header]
    return next((layout for layout in by_header or _LIKE_A_SPREADSHEET if layout.is_meant(table)), SPREADSHEET)


def _questions(table: Table, layout: Layout, columns: Columns, groups: list[str]) -> list[Question]:
    questions = list(map(Question, *columns, table.places))
    if any(groups):
        questions = [replace(q, group=group) for q, group in zip(questions, groups, strict=True)]
    if table.lettered_options:
        questions = [replace(q, lettered=cells) for q, cells in zip(questions, table.lettered_options, strict=True)]
    if is_published(layout, columns.videos, columns.types):
        _point_out_unmarked_twins(table, questions)
        return questions
    return [replace(question, twins_are_one=True) if _has_twins(question) else question for question in questions]


def _has_twins(question: Question) -> bool:
    filled = [option.lower() for option in question.options if option]
    return len(set(filled)) < len(filled)


def _point_out_unmarked_twins(table: Table, questions: list[Question]) -> None:
    """A published set counts one of two identical options as right, but an answer given as text cannot say which."""
    if "answer" not in table.roles:
        return
    cells = table.column(table.roles["answer"][0])
    places = [q.place for q, cell in zip(questions, cells, strict=True) if cell and q.options.count(cell) > 1]
    if places:
        table.remarks.append(
            f"where the answer's text is that of two options, only the first counts as right: {', '.join(places[:20])}."
        )


def _point_out_nans(table: Table) -> None:
    taken = used(table)
    if found := [f"{table.spellings[name]} (first in {place})" for name, place in table.nans.items() if name in taken]:
        remark = f"NaN and nan are read as blanks, in {', '.join(found)}. If the word is meant, write Nan."
        # It may be the cause of the problems, which are all that the user would see.
        notes = table.problems or table.remarks
        notes.append(remark)


def _check_ids(table: Table, questions: list[Question]) -> None:
    first_places: dict[str, str] = {}
    for question in questions:
        first = first_places.setdefault(question.record_id, question.place)
        if first != question.place:
            table.problems.append(f"{question.place}: record_id {question.record_id!r} is already used in {first}")
    if 2 * len(first_places) < len(questions):
        table.problems.append("if the ids count within each video, join two columns with --column id=VIDEO,ID.")


def read_all_annotations(
    sources: Iterable[Path | tuple[Path, Split]], columns: NamedColumns | None = None
) -> list[Annotations]:
    """Each is a path, or a path with the split to read it for. Raises InputError with every file's bad rows at once."""
    files, errors = [], []
    for source in sources:
        path, split = source if isinstance(source, tuple) else (source, None)
        try:
            files.append(read_annotations(path, split, columns))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(dict.fromkeys(errors)))
    return files


def read_training_files(
    training: Path, validation: Path | None, columns: NamedColumns | None = None
) -> list[Annotations]:
    """The training questions and, if there are any, those of the validation file or else the rows marked val."""
    if validation:
        return read_all_annotations([(training, "train"), (validation, "val")], columns)
    whole = read_annotations(training, columns=columns)
    if whole.splits >= {"train", "val"}:
        return [whole.for_split("train"), whole.for_split("val")]
    return [whole.for_split("train")]
