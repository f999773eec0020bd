"""The layouts of published data sets."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from qtgvqa.pipeline.datasets.question import split_segment
from qtgvqa.pipeline.datasets.sheets.answers import (
    FROM_0,
    TEXT,
    Reading,
    plausible,
    read_answers,
    readings_of,
    stated_readings,
)
from qtgvqa.pipeline.datasets.sheets.columns import (
    Columns,
    Layout,
    Options,
    numbered_columns,
    read_filled,
    read_ids,
    read_listed_options,
    read_options,
    read_texts,
    read_videos,
    without_float_zeros,
)
from qtgvqa.pipeline.datasets.sheets.roles import ANSWER, TYPE, named_for, take, take_needed
from qtgvqa.pipeline.datasets.sheets.segments import with_segments
from qtgvqa.pipeline.datasets.sheets.spreadsheet import OWN_COLUMNS, read_lettered_options
from qtgvqa.pipeline.datasets.sheets.table import Table, whole_number
from qtgvqa.pipeline.datasets.sheets.types import checked_types, read_types

# Scene graphs and programs, which are nearly all of a STAR file.
STAR_UNREAD_KEYS = ("situations", "question_program", "choice_program")
_TGIF_TYPES = {"ACTION": "Action", "TRANS": "Transition"}

Groups = Mapping[str, tuple[str, ...]]  # of question types, as a data set's own scorer reports them

_CAUSAL, _TEMPORAL, _DESCRIPTIVE = ("CW", "CH"), ("TN", "TP", "TC"), ("DC", "DL", "DO")
NEXTQA_TYPES = _CAUSAL + _TEMPORAL + _DESCRIPTIVE
NEXTQA_GROUPS: Groups = {
    "CW": ("CW",),
    "CH": ("CH",),
    "TN+TP": ("TN", "TP"),
    "TC": ("TC",),
    "DC": ("DC",),
    "DL": ("DL",),
    "DO": ("DO",),
    "Causal": _CAUSAL,
    "Temporal": _TEMPORAL,
    "Descriptive": _DESCRIPTIVE,
    "Overall": NEXTQA_TYPES,
}


def is_published(layout: Layout, videos: Sequence[str], types: Sequence[str]) -> bool:
    """Whether the rows are the set itself, or a part of it, and not other questions in its layout."""
    if not layout.video_names:
        return False
    if layout.types and not {name.upper() for name in set(types)}.issubset(layout.types):
        return False
    own_name = re.compile(rf"(?:.*/)?(?:{layout.video_names})(?:\.mp4|\.gif)?")
    own = sum(count for video, count in Counter(videos).items() if own_name.fullmatch(split_segment(video)[0]))
    return 2 * own > len(videos)


def _videos(table: Table, name: str) -> list[str]:
    return with_segments(table, read_videos(table, take_needed(table, "video", name)))


def _answers(table: Table, options: Sequence[Options], *own_readings: Reading) -> list[int | None]:
    """A column of another name is not the set's own, so it is read as in a spreadsheet."""
    name = take(table, "answer", "answer", *ANSWER)
    if name == "answer" and not stated_readings(table):
        return read_answers(table, name, options, *plausible(table, name, options, *own_readings))
    return read_answers(table, name, options, *readings_of(table, name))


def _ids(table: Table, name: str) -> list[str]:
    table.named.setdefault("id", [name])  # also if it was named for another role
    return read_ids(table)


def _named_options(table: Table) -> list[Options]:
    names = named_for(table, "options")
    return read_lettered_options(table, names) if names else []


def _numbered_options(table: Table, prefix: str, first: int) -> list[Options]:
    return _named_options(table) or read_options(table, numbered_columns(table, prefix, first))


def _types_in(table: Table, name: str, type_of: Callable[[str], str]) -> list[str]:
    """For a set whose ids begin with the type."""
    if named := take(table, "type"):
        return read_types(table, named)
    table.roles["type"] = [name]
    return checked_types(table, f"type in {name}", [*map(type_of, table.column(name))])


def _read_sutd(table: Table) -> Columns:
    options = _numbered_options(table, "option", 0)
    return Columns(
        _ids(table, "record_id"),
        _videos(table, "vid_filename"),
        read_texts(table, "q_body"),
        read_types(table, take(table, "type", "q_type", *TYPE)),
        options,
        _answers(table, options, FROM_0),
    )


def _read_nextqa(table: Table) -> Columns:
    options = _numbered_options(table, "a", 0)
    return Columns(
        read_ids(table) or _nextqa_ids(table),
        _videos(table, "video|video_id"),
        read_texts(table, "question"),
        read_types(table, take(table, "type", "type")),
        options,
        _answers(table, options, FROM_0, TEXT),  # its author ships both
    )


def _nextqa_ids(table: Table) -> list[str]:
    """From the set's own column, even if the videos are named in another."""
    video = take_needed(table, "video", "video|video_id")
    if "video" in table.named:
        video = table.columns_like("video|video_id")[0]
    table.roles["id"] = [video, "qid"]
    names = without_float_zeros(table.column(video))
    return [f"{name}_{qid}" for name, qid in zip(names, read_filled(table, "qid"), strict=True)]


def _read_star(table: Table) -> Columns:
    options = _named_options(table) or read_listed_options(table, "choices", _star_choices)
    return Columns(
        _ids(table, "question_id"),
        _videos(table, "video_id"),
        read_texts(table, "question"),
        _types_in(table, "question_id", lambda record_id: record_id.partition("_")[0]),
        options,
        _answers(table, options, TEXT),
    )


def _star_choices(cell: str) -> list[str]:
    """In the order of their ids, which is what a submission names."""
    try:
        choices = json.loads(cell, parse_int=str, parse_float=str)
        by_id = {whole_number(choice["choice_id"]): choice["choice"].strip() for choice in choices}
        if choices:
            return [by_id[index] for index in range(len(choices))]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise ValueError('is not a list of {"choice_id", "choice"} with each id from 0 once, as in STAR')


def _read_tgif(table: Table) -> Columns:
    options = _numbered_options(table, "a", 1)
    return Columns(
        _ids(table, "vid_id"),
        _videos(table, "gif_name"),
        read_texts(table, "question"),
        _types_in(table, "vid_id", _tgif_type),
        options,
        _answers(table, options, FROM_0),  # although the columns count from a1
    )


def _tgif_type(record_id: str) -> str:
    prefix = re.sub(r"\d+$", "", record_id)
    return _TGIF_TYPES.get(prefix.upper(), prefix)


def _has_no_spreadsheet_column(table: Table) -> bool:
    return OWN_COLUMNS.isdisjoint(table.columns)


def _is_like_nextqa(table: Table) -> bool:
    """It numbers the questions within each video, whereas a spreadsheet's ids are unique."""
    return _has_no_spreadsheet_column(table) or len(set(table.column("qid"))) < len(table.rows)


def _has_star_choices(table: Table) -> bool:
    return not table.rows or any("choice_id" in cell for cell in table.column("choices"))


SUTD = Layout(
    "SUTD-TrafficQA",
    ("record_id", "vid_filename", "q_body", "option0", "option1"),
    _read_sutd,
    video_names=r"[by]_[\w-]+_clip_\d+|c_[a-z]+\d+_\d+",
)
NEXTQA = Layout(  # and IntentQA
    "NExT-QA",
    ("video|video_id", "question", "qid", "type", "a0", "a1"),
    _read_nextqa,
    _is_like_nextqa,
    video_names=r"\d{10,11}",
    types=NEXTQA_TYPES,
)
STAR = Layout(
    "STAR",
    ("question_id", "video_id", "start", "end", "question", "choices"),
    _read_star,
    _has_star_choices,
    video_names=r"[0-9A-Z]{5}",
    types=("INTERACTION", "SEQUENCE", "PREDICTION", "FEASIBILITY"),
)
TGIF = Layout(
    "TGIF-QA",
    ("gif_name", "question", "a1", "a2", "vid_id"),
    _read_tgif,
    _has_no_spreadsheet_column,
    video_names=r"tumblr_\w+",
)
