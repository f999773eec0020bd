"""The questions of an annotation file, whose layout is recognised by its columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qtgvqa.pipeline.datasets.columns import Layout
from qtgvqa.pipeline.datasets.groups import NEXTQA_GROUPS, NEXTQA_TYPES, Groups
from qtgvqa.pipeline.datasets.published import NEXTQA, STAR, STAR_UNREAD_KEYS, SUTD, TGIF
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.spreadsheet import SPREADSHEET
from qtgvqa.pipeline.datasets.table import read_table
from qtgvqa.pipeline.datasets.types import UNTYPED
from qtgvqa.pipeline.errors import InputError

OPTION_WORDINGS = ("statements", "options", "joined")  # attributes of a question, with a sentence for each option

_LAYOUTS = {layout.header: layout for layout in (SUTD, NEXTQA, STAR, TGIF, SPREADSHEET)}  # the first that fits
_SUTD_TRAINING_QUESTIONS = 56_460


@dataclass(frozen=True)
class Annotations:
    path: Path
    sha256: str
    questions: list[Question]
    skipped: list[Question] = field(default_factory=list)  # left out by --skip-missing
    layout: Layout = SUTD
    remarks: Sequence[str] = ()

    def keeping(self, is_kept: Callable[[Question], bool]) -> "Annotations":
        skipped = [question for question in self.questions if not is_kept(question)]
        return replace(self, questions=list(filter(is_kept, self.questions)), skipped=self.skipped + skipped)

    def under_rules(self, version: int) -> "Annotations":
        """With the statements of that version, which a run trained on it needs."""
        if version == self.questions[0].rules:
            return self
        return replace(self, questions=[replace(question, rules=version) for question in self.questions])

    @property
    def groups(self) -> Groups:
        """Of the set's own scorer. Other sets borrow NExT-QA's columns, but not its types."""
        return NEXTQA_GROUPS if self.layout is NEXTQA and not self._types_outside_nextqa else {}

    @property
    def _types_outside_nextqa(self) -> list[str]:
        return sorted({q.type for q in self.questions + self.skipped if q.type.upper() not in NEXTQA_TYPES})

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
        counts = Counter(question.type for question in self.questions)
        caveats = [f"{self.path}: {remark}" for remark in self.remarks]
        if counts.keys() == {UNTYPED}:
            column = "q_type" if self.layout is SUTD else "type"
            caveats.append(
                f"{self.path} has no {column} column, so nothing is guided by type and IFWAA and EWAA equal Avg-acc."
            )
        elif self.layout is NEXTQA and (others := self._types_outside_nextqa):
            caveats.append(f"{self.path}: NExT-QA has no type {', '.join(others[:20])}, so its groups are left out.")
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
    table = read_table(path, *_LAYOUTS, unread_keys=STAR_UNREAD_KEYS)
    layout = _LAYOUTS[table.header] if _LAYOUTS[table.header].is_meant(table) else SPREADSHEET
    questions = list(map(Question, *layout.read(table), table.places))
    first_places: dict[str, str] = {}
    for question in questions:
        if (first := first_places.setdefault(question.record_id, question.place)) != question.place:
            table.problems.append(f"{question.place}: record_id {question.record_id!r} is already used in {first}")
    table.raise_problems()
    if not questions:
        raise InputError(f"{path}: has no questions")
    return Annotations(path, table.sha256, questions, layout=layout, remarks=table.remarks)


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
