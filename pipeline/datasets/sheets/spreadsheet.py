"""The layout of a user's own spreadsheet."""

from contextlib import suppress
from pathlib import PurePosixPath
from string import ascii_lowercase

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.answers import read_answers, readings_of
from qtgvqa.pipeline.datasets.sheets.columns import (
    Columns,
    Layout,
    Options,
    blank_nans,
    numbered_columns,
    read_ids,
    read_listed_options,
    read_options,
    read_texts,
    read_videos,
)
from qtgvqa.pipeline.datasets.sheets.named import NamedColumns, header_names
from qtgvqa.pipeline.datasets.sheets.option_lists import split_options, without_letters
from qtgvqa.pipeline.datasets.sheets.roles import (
    ANSWER,
    END,
    ID,
    QUESTION,
    START,
    TYPE,
    VIDEO,
    find,
    named_for,
    no_column_for,
    take,
    take_needed,
)
from qtgvqa.pipeline.datasets.sheets.segments import with_segments
from qtgvqa.pipeline.datasets.sheets.table import Header, Table, squashed
from qtgvqa.pipeline.datasets.sheets.types import read_types

_OPTION_LISTS = ("options|choices", "candidates|answer_options|answer_choices|option_list")
# Every series of option columns, from 0, from 1 or from A, has one of these.
_OPTION_SERIES = (
    "option1|choice1|a1|option_a|choice_a|a",
    "opt1|candidate1|answer1|ans1|opt_a|candidate_a|answer_a|ans_a",
)
_OPTIONS = tuple(map("|".join, zip(_OPTION_LISTS, _OPTION_SERIES, strict=True)))
# A file with one of these is not NExT-QA's or TGIF-QA's own.
OWN_COLUMNS = frozenset(f"{START[0]}|{END[0]}|{ANSWER[0]}".split("|")) - {"answer"}


def read_spreadsheet(table: Table) -> Columns:
    question = take_needed(table, "question", *QUESTION)
    answer = take(table, "answer", *ANSWER)
    names = named_for(table, "options") or _option_columns(table)
    row_numbers = _pass_over_empty_entries(table, question, answer, names)
    options = read_lettered_options(table, names)
    return Columns(
        read_ids(table, *ID) or row_numbers,
        _read_videos(table),
        read_texts(table, *QUESTION),
        read_types(table, take(table, "type", *TYPE)),
        options,
        read_answers(table, answer, options, *readings_of(table, answer)),
    )


def _read_videos(table: Table) -> list[str]:
    name = _video_column(table)
    if table.needs_video or table.has_values(name):
        if not name:
            raise no_column_for(table, "video")
        return with_segments(table, read_videos(table, name))
    videos = [""] * len(table.rows)
    if with_segments(table, videos) != videos:
        raise InputError(f"{table.path}: gives the times of segments, but no video. Add one, or remove the times.")
    return videos


def _video_column(table: Table) -> str:
    if {"video_id", "videoid", "task_type"}.issubset(table.columns):
        return take(table, "video", "videoid")  # Video-MME numbers its videos in video_id, and names them in videoID
    return take(table, "video", *VIDEO, meaning=_bare_name)


def _bare_name(video: str) -> str:
    return PurePosixPath(video.replace("\\", "/")).stem


def _option_columns(table: Table) -> list[str]:
    """One column of lists, or a column for each option."""
    if not find(table, *_OPTIONS):
        raise no_column_for(table, "options")
    found, *others = find(table, *_OPTIONS)
    if others:
        names = " and ".join(table.spellings[name] for name in (found, *others))
        raise InputError(
            f"{table.path}: the columns {names} name the same thing. "
            "Choose with --column options=NAME,NAME, or rename the rest."
        )
    if found in table.columns_like("|".join(_OPTION_LISTS)):
        return [found]
    prefix = squashed(found)[:-1]
    if squashed(found).endswith("1"):
        return numbered_columns(table, prefix, 0 if table.columns_like(f"{prefix}0") else 1)
    return _lettered_columns(table, f"{prefix}_" if prefix else "")


def _lettered_columns(table: Table, prefix: str) -> list[str]:
    names = [table.column_like(prefix + letter) for letter in ascii_lowercase]
    # One missing letter is a gap, to be reported. After two, a column such as x is no option.
    for at in range(len(names)):
        if set(names[at : at + 2]).isdisjoint(table.columns):
            return names[:at]
    return names


def read_lettered_options(table: Table, names: list[str]) -> list[Options]:
    """From one column of lists or a column for each, and without any "A. " before them."""
    is_listed = "options" in table.named or names[0] in table.columns_like("|".join(_OPTION_LISTS))
    if len(names) == 1 and is_listed:
        written = read_listed_options(table, names[0], split_options)
    else:
        written = read_options(table, names)
    options = without_letters(written)
    if options != written:
        table.lettered_options = written
    return options


def _pass_over_empty_entries(table: Table, question: str, answer: str, options: list[str]) -> list[str]:
    """Those with no question, option or answer, which MLVU has. Returns the row numbers of the others."""

    def is_empty(row: dict[str, str]) -> bool:
        if row[question] or (answer and row[answer]):
            return False
        return all(_is_blank(row.get(name, "")) for name in options)

    kept, numbers, empty = [], [], []
    for number, (place, row) in enumerate(table.rows, 1):
        if is_empty(row):
            empty.append(place)
        else:
            kept.append((place, row))
            numbers.append(str(number))
    table.rows = kept
    if empty:
        more = f" and {len(empty) - 20:,} more" if len(empty) > 20 else ""
        table.remarks.append(f"passing over {', '.join(empty[:20])}{more}, with no question, option or answer.")
    return numbers


def _is_blank(cell: str) -> bool:
    with suppress(ValueError):
        return not any(blank_nans(split_options(cell)))
    return cell in ("", "[]")


def spreadsheet_headers(named: NamedColumns, needs_video: bool) -> list[Header]:
    """The usual one, in which a named column may stand for each of the three, and then one without the video."""
    roles = ("video", "question", "options")
    header = tuple(
        "|".join([*header_names(named[role]), usual]) if role in named else usual
        for role, usual in zip(roles, SPREADSHEET.header, strict=True)
    )
    return [header] if needs_video else [header, header[1:]]


SPREADSHEET = Layout("spreadsheet", ("|".join(VIDEO), "|".join(QUESTION), "|".join(_OPTIONS)), read_spreadsheet)
