"""The layouts of benchmarks for video language models, from their authors and from lmms-eval.

Most are spreadsheets with columns of other names. Video-MME's, MVBench's and MLVU's own need nothing here.
"""

import json
import re
from contextlib import suppress

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.columns import Columns, Layout, single_spaced
from qtgvqa.pipeline.datasets.sheets.option_lists import split_label, split_options, split_question
from qtgvqa.pipeline.datasets.sheets.roles import ANSWER, find, named_for, plain_role
from qtgvqa.pipeline.datasets.sheets.spreadsheet import read_spreadsheet
from qtgvqa.pipeline.datasets.sheets.table import Table

_PERCEPTION_VIDEO = r"video_\d+"
_YES_OR_NO = ["yes", "no"]


def _read_with(table: Table, **columns: list[str]) -> Columns:
    """As if these had been named, where the file has them and the user has named no others."""
    for role, names in columns.items():
        if names and set(names) <= set(table.columns) and not named_for(table, plain_role(role)):
            table.named[role] = names
    return read_spreadsheet(table)


def _read_egoschema(table: Table) -> Columns:
    """Each video has one question, and submissions name a question by its video."""
    video = table.columns_like("q_uid|video_idx")[:1]
    return _read_with(table, id=video, video=video, options=["option"], answer_from_0=["answer"])


def _perception_ids(table: Table) -> list[str]:
    return table.columns_like("video_name|video_id")[:1] + table.columns_like("question_id|id")[:1]


def _is_perception_test(table: Table) -> bool:
    """It numbers the questions within each video, whereas a spreadsheet's ids are unique."""
    names = _perception_ids(table)
    if len(names) < 2 or "options" not in table.columns or find(table, *ANSWER) not in ([], ["answer_id"]):
        return False
    videos, numbers = map(table.column, names)
    has_own_numbers = len(set(numbers)) < len(numbers) or "is_cup_game" in table.columns
    return has_own_numbers and all(re.fullmatch(_PERCEPTION_VIDEO, video) for video in videos)


def _read_perception_test(table: Table) -> Columns:
    if table.has_values("answer_id") and not named_for(table, "end"):
        table.remarks.append("videos are read whole, as lmms-eval does; the authors' cut_frame_mapping is not applied.")
    return _read_with(table, id=_perception_ids(table), type=["area"], answer_from_0=["answer_id"])


def _is_mlvu_with_options_twice(table: Table) -> bool:
    return table.is_parquet and {"video_name", "question", "candidates", "task_type"} <= set(table.columns)


def _read_mlvu(table: Table) -> Columns:
    """lmms-eval's copy repeats the candidates in the question, where they would end up in every statement."""
    for place, row in table.rows:
        question, options = split_question(row["question"])
        with suppress(ValueError):  # a bad list is reported when the options are read
            candidates = [*map(single_spaced, split_options(row["candidates"]))]
            if options and [*map(single_spaced, options)] != candidates:
                table.problems.append(f"{place}: the options in the question are not those in candidates")
            elif not (question or any(candidates)):
                row["answer"] = ""  # of the authors' empty entry
        row["question"] = question
    return _read_with(table, options=["candidates"])


def _read_tempcompass(table: Table) -> Columns:
    """The options are the last lines of the question, and the answer repeats one of those lines."""
    name = next(iter(named_for(table, "question")), "question")
    parts = [*map(split_question, table.column(name))]
    answers = [row.get("answer", "") for _, row in table.rows]
    if answers and {answer.lower() for answer in answers} <= set(_YES_OR_NO):
        table.add_column("options", [json.dumps(_YES_OR_NO)] * len(answers))
        table.spellings["options"] = "(yes or no)"
        return _read_with(table, type=["dim"], options=["options"], answer_text=["answer"])
    if "mc_question" in table.columns or (parts and not any(options for _, options in parts)):
        raise InputError(
            f"{table.path}: has TempCompass's columns, but its questions do not end in options. Its captioning task "
            "asks for free text and cannot be scored here; multi-choice, caption_matching and yes_no can."
        )
    for (place, row), (question, options), answer in zip(table.rows, parts, answers, strict=True):
        row[name] = question
        if not options:
            table.problems.append(f"{place}: the question does not end in its options, a line each and from A")
        elif answer and not named_for(table, "answer"):
            row["answer"] = _tempcompass_letter(table, place, answer, options)
    if table.problems:
        table.raise_problems()
    table.add_column("options", [json.dumps(options) for _, options in parts])
    table.spellings["options"] = f"(in {table.spellings[name]})"
    return _read_with(table, type=["dim"], options=["options"], answer_letter=["answer"])


def _tempcompass_letter(table: Table, place: str, answer: str, options: list[str]) -> str:
    """The authors' scorer goes by the label, so a slip in the words after it is no fault."""
    index, text = split_label(answer)
    if index is None:
        return answer
    if text in options and options[index : index + 1] != [text]:
        table.problems.append(f"{place}: answer {answer!r} has the label of one option and the text of another")
    return chr(ord("A") + index)


EGOSCHEMA = Layout(
    "EgoSchema",
    ("q_uid|video_idx", "question", "option0|option"),
    _read_egoschema,
    video_names=r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
)
TEMPCOMPASS = Layout("TempCompass", ("video_id", "question", "dim"), _read_tempcompass, video_names=r"\d{7,}(?:_\w+)?")
PERCEPTION_TEST = Layout("Perception Test", (), _read_perception_test, _is_perception_test, _PERCEPTION_VIDEO)
MLVU = Layout("MLVU", (), _read_mlvu, _is_mlvu_with_options_twice)
