"""Questions from a file with SUTD-TrafficQA's columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from qtgvqa.features.statements import fallback, statements
from qtgvqa.pipeline.datasets.table import Table, read_table, whole_number
from qtgvqa.pipeline.datasets.types import MAX_TYPES, UNTYPED, mistyped, usual_spellings
from qtgvqa.pipeline.errors import InputError

MAX_OPTIONS = 64
OPTION_WORDINGS = ("statements", "options", "joined")  # attributes of a question, with a sentence for each option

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
    place: str = field(default="", compare=False)  # in its file, such as "line 3"

    @cached_property
    def statements(self) -> list[str]:
        return statements(self.text, self.options)

    @property
    def joined(self) -> list[str]:
        return [fallback(self.text, option) if option else "" for option in self.options]

    @property
    def chance(self) -> float:
        return 1 / sum(map(bool, self.options))


@dataclass(frozen=True)
class Annotations:
    path: Path
    sha256: str
    questions: list[Question]
    skipped: list[Question] = field(default_factory=list)  # left out by --skip-missing

    def keeping(self, is_kept: Callable[[Question], bool]) -> "Annotations":
        skipped = [question for question in self.questions if not is_kept(question)]
        return replace(self, questions=list(filter(is_kept, self.questions)), skipped=self.skipped + skipped)

    @property
    def has_answers(self) -> bool:
        return self.questions[0].answer is not None

    @property
    def is_sutd_training_set(self) -> bool:
        """The real one, by its size and its videos' names; many other files share its format."""
        return len(self.questions) + len(self.skipped) == _SUTD_TRAINING_QUESTIONS and any(
            re.fullmatch(r"b_\w+_clip_\d+\.mp4", question.video) for question in self.questions
        )

    @property
    def caveats(self) -> list[str]:
        counts, caveats = Counter(question.type for question in self.questions), []
        if counts.keys() == {UNTYPED}:
            caveats.append(
                f"{self.path} has no q_type column, so nothing is guided by type and IFWAA and EWAA equal Avg-acc."
            )
        if self.skipped:
            lost = sorted({question.type for question in self.skipped} - counts.keys())
            caveats.append(
                f"{self.path}: {len(self.skipped):,} questions are skipped, and {len(self.questions):,} remain."
                + (f" None remains of the types {', '.join(lost)}." if lost else "")
            )
        lone = [f"{q.type!r} ({q.place})" for q in self.questions if counts[q.type] == 1]
        if lone and max(counts.values()) >= 20:
            caveats.append(
                f"{self.path}: types with a single question, which IFWAA weighs most: {', '.join(lone[:20])}."
            )
        return caveats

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
            place=place,
        )
        problems = [f"{name} is empty" for name in _REQUIRED[:3] if not row[name]] + _problems(question)
        if has_answers and question.answer is None:
            problems.append(f"answer {row['answer']!r} is not an option's index, counted from 0")
        if (first := first_places.setdefault(question.record_id, place)) != place:
            problems.append(f"record_id {question.record_id!r} is already used in {first}")
        table.problems += [f"{place}: {problem}" for problem in problems]
        questions.append(question)
    questions = _with_checked_types(questions, table)
    table.raise_problems()
    if not questions:
        raise InputError(f"{path}: has no questions")
    return Annotations(path, table.sha256, questions)


def read_all_annotations(paths: Iterable[Path]) -> list[Annotations]:
    """Raises InputError with the bad rows of every file at once."""
    files, errors = [], []
    for path in paths:
        try:
            files.append(read_annotations(path))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    return files


def needed_sentences(questions: Sequence[Question], wordings: Iterable[str]) -> list[str]:
    """The questions themselves, and their options in some of the `OPTION_WORDINGS`."""
    sentences = {text for name in wordings for question in questions for text in getattr(question, name)}
    return sorted(sentences.union(question.text for question in questions) - {""})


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


def _with_checked_types(questions: list[Question], table: Table) -> list[Question]:
    spelling = usual_spellings(question.type for question in questions)
    questions = [q if spelling[q.type] == q.type else replace(q, type=spelling[q.type]) for q in questions]
    counts = Counter(question.type for question in questions)
    if len(counts) > MAX_TYPES:
        raise InputError(f"{table.path}: {len(counts):,} question types exceed the limit of {MAX_TYPES:,}")
    reasons = mistyped(counts)
    table.problems += [
        f"{q.place}: unknown q_type {q.type!r}; {reasons[q.type]}" for q in questions if q.type in reasons
    ]
    return questions
