"""Which column is taken for what.

A role has tiers of names, such as "video|video_id". The plainest tier that the file has decides, so `label` is the
answer only in a file without `answer`. A column that was named for the role goes before them all.
"""

from collections.abc import Callable, Sequence
from itertools import product

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.table import Table, column_list

_MOST_UNUSED_SHOWN = 20


def _time_names(*words: str) -> str:
    """Such as clip_start, start_time and start_in_seconds."""
    owners = ("", "clip", "segment", "seg", "video", "time", "timestamp", "ts", "t")
    nouns = ("", "time", "timestamp", "ts")
    units = ("", "s", "sec", "secs", "second", "seconds", "in_seconds")
    return "|".join(map("_".join, product(owners, words, nouns, units)))


ID = ("id|question_id|record_id|qid",)
VIDEO = (
    "video|video_id|video_name|video_file|video_path|filename|file_name|gif_name",
    "video_filename|video_uid|vid|vid_name|vid_path|clip|clip_id|clip_name|clip_file|clip_path|file|file_path",
)
QUESTION = ("question|question_text", "q|query")
TYPE = ("type|question_type|q_type|category", "task_type|qa_type|reasoning_type|question_category|question_class")
ANSWER = (
    "answer|correct|correct_answer|correct_option|answer_index|answer_from0|answer_from1|answer_letter|answer_text",
    "answer_idx|answer_id|answer_key|answer_label|ans|correct_choice|correct_index|correct_idx|correct_letter"
    "|right_answer|true_answer|gt|gt_answer|ground_truth|gold|gold_answer|gold_label",
    "label",
)
START = ("start|start_time", _time_names("start", "begin"))
END = ("end|end_time", _time_names("end"))
END_BESIDE_A_START = (*END, _time_names("stop", "finish"))  # alone, it may be a bus stop
GROUP = ("group", "group_id", "group_name")
ROLES = ("id", "video", "start", "end", "question", "options", "answer", "type", "split", "group")
STATED_ANSWERS = ("answer_from_0", "answer_from_1", "answer_letter", "answer_text")  # the answer, and how to read it
_SHARING_ROLES = ("id", "group")  # a column that is named for these keeps its usual role too


def find(table: Table, *tiers: str) -> list[str]:
    """The columns of the first tier that has any. A name as it is listed goes before a respelling of it."""
    for tier in tiers:
        alike = unclaimed(table, tier)
        exact = [name for name in tier.split("|") if name in alike]
        if found := exact or alike:
            return found
    return []


def unclaimed(table: Table, tier: str) -> list[str]:
    claimed = {name for role, names in table.named.items() if role not in _SHARING_ROLES for name in names}
    return [name for name in table.columns_like(tier) if name not in claimed]


def plain_role(role: str) -> str:
    return "answer" if role in STATED_ANSWERS else role


def named_for(table: Table, role: str) -> list[str]:
    return next((names for given, names in table.named.items() if plain_role(given) == role), [])


def take_needed(table: Table, role: str, *tiers: str) -> str:
    """The header has such a column, but it may have been named for another role."""
    if name := take(table, role, *tiers):
        return name
    raise no_column_for(table, role)


def no_column_for(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.path}: no column is left for the {role}. Name one of {column_list(table.spellings.values())} "
        f"with --column {role}=NAME."
    )


def take(table: Table, role: str, *tiers: str, meaning: Callable[[str], str] = str) -> str:
    """The role's column, or "" for none. If there are several, their cells must have the same `meaning`."""
    found = named_for(table, role) or find(table, *tiers)
    if not found:
        return ""
    for other in found[1:]:
        _require_agreement(table, role, found[0], other, meaning)
    table.roles[role] = found
    if len(found) == 1:
        return found[0]
    return max(found, key=lambda name: sum(map(len, table.column(name))))  # a path says more than a bare name


def _require_agreement(table: Table, role: str, first: str, second: str, meaning: Callable[[str], str]) -> None:
    for place, row in table.rows:
        if meaning(row[first]) != meaning(row[second]):
            raise InputError(
                f"{table.path}: the columns {table.spellings[first]} and {table.spellings[second]} name the same "
                f"thing, the {role}, but {place} has {row[first]!r} and {row[second]!r}. "
                f"Choose one with --column {role}=NAME, or rename the rest."
            )


def used(table: Table) -> set[str]:
    return {name for names in table.roles.values() for name in names}


def unused(table: Table) -> list[str]:
    taken = used(table)
    return [name for name in table.spellings if name not in taken and (name or table.has_unnamed_values)]


def describe(table: Table) -> str:
    """In the file's own spelling."""
    parts = [f"{role}={_spelled(table, role, table.roles[role])}" for role in ROLES if role in table.roles]
    if "id" not in table.roles:
        parts.insert(0, "id=(row number)")
    left = [table.spellings[name] or "(unnamed)" for name in unused(table)]
    if len(left) > _MOST_UNUSED_SHOWN:
        left[_MOST_UNUSED_SHOWN:] = [f"and {len(left) - _MOST_UNUSED_SHOWN:,} more"]
    rest = f"not used: {', '.join(left)}" if left else "every column is used"
    return f"{', '.join(parts)}; {rest}"


def _spelled(table: Table, role: str, names: Sequence[str]) -> str:
    spellings = [table.spellings[name] for name in names]
    if role == "options" and len(names) > 2:
        return f"{spellings[0]}..{spellings[-1]}"
    return "+".join(spellings)
