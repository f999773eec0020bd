"""Questions from a file with SUTD-TrafficQA's columns."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from qtgvqa.features.statements import statements
from qtgvqa.pipeline.datasets.table import Table, read_table, whole_number
from qtgvqa.pipeline.errors import InputError

UNTYPED = "untyped"
MAX_OPTIONS = 64
MAX_TYPES = 1000

_REQUIRED = ("record_id", "vid_filename", "q_body", "option0", "option1")
_SUTD_TRAINING_QUESTIONS = 56_460


@dataclass(frozen=True)
class Question:
    record_id: str
    video: str
    text: str
    type: str
    options: tuple[str, ...]  # "" where blank, so that every option keeps its index
    answer: int | None

    @cached_property
    def statements(self) -> list[str]:
        return statements(self.text, self.options)

    @property
    def chance(self) -> float:
        return 1 / sum(map(bool, self.options))


@dataclass(frozen=True)
class Annotations:
    path: Path
    sha256: str
    questions: list[Question]

    @property
    def has_answers(self) -> bool:
        return self.questions[0].answer is not None

    @property
    def is_sutd_training_set(self) -> bool:
        """The real one, by its size and its videos' names; many other files share its format."""
        return len(self.questions) == _SUTD_TRAINING_QUESTIONS and any(
            re.fullmatch(r"b_\w+_clip_\d+\.mp4", question.video) for question in self.questions
        )

    @property
    def caveats(self) -> list[str]:
        if any(question.type != UNTYPED for question in self.questions):
            return []
        return [f"{self.path} has no q_type column, so nothing is guided by type and IFWAA and EWAA equal Avg-acc."]

    def require_answers(self, purpose: str) -> None:
        if not self.has_answers:
            raise InputError(f"{self.path}: has no answers, which {purpose} needs")


def read_annotations(path: Path) -> Annotations:
    """Raises InputError with every bad row at once."""
    table = read_table(path, _REQUIRED)
    option_columns = _option_columns(table)
    # A column that is empty throughout counts as absent; one with gaps is an error.
    has_types, has_answers = (any(row.get(name) for _, row in table.rows) for name in ("q_type", "answer"))
    questions = []
    first_places: dict[str, str] = {}
    for place, row in table.rows:
        question = Question(
            record_id=row["record_id"],
            video=_video_name(row["vid_filename"]),
            text=_single_spaced(row["q_body"]),
            type=_single_spaced(normalize("NFKC", row["q_type"])).rstrip(".") if has_types else UNTYPED,
            options=tuple(_single_spaced(row[name]) for name in option_columns),
            answer=whole_number(row["answer"]) if has_answers else None,
        )
        problems = [f"{name} is empty" for name in _REQUIRED[:3] if not row[name]] + _problems(question)
        if has_answers and question.answer is None:
            problems.append(f"answer {row['answer']!r} is not an option's index, counted from 0")
        if (first := first_places.setdefault(question.record_id, place)) != place:
            problems.append(f"record_id {question.record_id!r} is already used in {first}")
        table.problems += [f"{place}: {problem}" for problem in problems]
        questions.append(question)
    table.raise_problems()
    if not questions:
        raise InputError(f"{path}: has no questions")
    return Annotations(path, table.sha256, _with_one_spelling_per_type(questions, path))


@lru_cache(maxsize=1 << 17)
def _video_name(text: str) -> str:
    return str(PurePosixPath(text.replace("\\", "/")))


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _option_columns(table: Table) -> list[str]:
    found = [name for name in table.columns if re.fullmatch(r"option\d+", name)]
    if len(found) > MAX_OPTIONS:
        raise InputError(f"{table.path}: {len(found)} options a question exceed the limit of {MAX_OPTIONS}")
    expected = [f"option{index}" for index in range(len(found))]
    if missing := [name for name in expected if name not in found]:
        raise InputError(f"{table.path}: the header lacks the column {missing[0]}")
    return expected


def _problems(question: Question) -> list[str]:
    problems = []
    if question.video.startswith("/") or ".." in question.video.split("/"):
        problems.append(f"vid_filename {question.video!r} leads out of the videos folder")
    if not question.type:
        problems.append("q_type is empty")
    if sum(map(bool, question.options)) < 2:
        problems.append("fewer than two options are filled in")
    if (answer := question.answer) is not None:
        if not 0 <= answer < len(question.options):
            problems.append(f"answer {answer} is outside 0 to {len(question.options) - 1}")
        elif not question.options[answer]:
            problems.append(f"answer {answer} points at a blank option")
    return problems


def _with_one_spelling_per_type(questions: list[Question], path: Path) -> list[Question]:
    """A stray "u" among "U" would count as a type of its own, and a rare one, which IFWAA weighs most."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(question.type for question in questions).most_common():
        spellings.setdefault(name.casefold(), name)
    if len(spellings) > MAX_TYPES:
        raise InputError(f"{path}: {len(spellings):,} question types exceed the limit of {MAX_TYPES:,}")
    return [
        question if (name := spellings[question.type.casefold()]) == question.type else replace(question, type=name)
        for question in questions
    ]
