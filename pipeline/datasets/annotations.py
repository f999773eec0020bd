"""The questions of an annotation file, and what is known of the file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.sheets.columns import Layout
from qtgvqa.pipeline.datasets.sheets.named import NamedColumns
from qtgvqa.pipeline.datasets.sheets.published import (
    NEXTQA,
    NEXTQA_GROUPS,
    NEXTQA_TYPES,
    SUTD,
    Groups,
    is_published,
)
from qtgvqa.pipeline.datasets.sheets.roles import TYPE
from qtgvqa.pipeline.datasets.sheets.split_column import Split, require_rows_for, split_named
from qtgvqa.pipeline.datasets.sheets.spreadsheet import SPREADSHEET
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED

OPTION_WORDINGS = ("statements", "options", "joined")  # attributes of a question, with a sentence for each option

_SUTD_TRAINING_QUESTIONS = 56_460


@dataclass(frozen=True)
class Annotations:
    path: Path
    sha256: str
    questions: list[Question]
    skipped: list[Question] = field(default_factory=list)  # left out by --skip-missing
    layout: Layout = SUTD
    remarks: Sequence[str] = ()
    columns: str = ""  # which was taken for what, in words
    type_column: str = ""
    has_ids: bool = True  # False where they are the rows' numbers
    marks: Mapping[str, str] = field(default_factory=dict)  # the split of each of the file's rows, by record id
    split: Split | None = None  # set where the questions are only that split's part of the file
    has_made_split: bool = False  # whether the marks are ours, and not from a column
    named_columns: NamedColumns = field(default_factory=dict)

    @property
    def splits(self) -> frozenset[str]:
        """Those of train, val and test that the file marks, whichever was read."""
        return frozenset(filter(split_named, set(self.marks.values())))

    def for_split(self, split: Split) -> "Annotations":
        """The rows marked so or, from a file that is not divided, all. Held-out rows are never given for training."""
        marks = set(self.marks.values())
        require_rows_for(split, marks, self.path)
        if len(marks) < 2:
            return self
        if self.split not in (None, split):
            raise ValueError(f"only the {self.split} rows of {self.path} were read")
        questions = [question for question in self.questions if self.marks[question.record_id] == split]
        skipped = [question for question in self.skipped if self.marks[question.record_id] == split]
        return replace(self, questions=questions, skipped=skipped, split=split)

    @property
    def column_summary(self) -> str:
        summary = f"Columns of {self.path}: {self.columns}."
        if self.split:
            count = len(self.questions) + len(self.skipped)
            how = "chosen for" if self.has_made_split else "marked"
            summary += f" Rows {how} {self.split}: {count:,} of {len(self.marks):,}."
        return summary

    def keeping(self, is_kept: Callable[[Question], bool]) -> "Annotations":
        skipped = [question for question in self.questions if not is_kept(question)]
        return replace(self, questions=list(filter(is_kept, self.questions)), skipped=self.skipped + skipped)

    def asked_as(self, manner: Manner) -> "Annotations":
        return replace(self, questions=[question.asked_as(manner) for question in self.questions])

    @property
    def groups(self) -> Groups:
        """Of the set's own scorer. Other sets borrow NExT-QA's columns, but not its types."""
        return NEXTQA_GROUPS if self.layout is NEXTQA and not self._types_outside_nextqa else {}

    @property
    def _types_outside_nextqa(self) -> list[str]:
        return sorted({q.type for q in self.questions + self.skipped if q.type.upper() not in NEXTQA_TYPES})

    @property
    def was_untyped(self) -> bool:
        """Whether the releases that wrote run formats 1 and 2 passed over its column of types."""
        return self.layout is SPREADSHEET and self.type_column not in TYPE[0].split("|")

    @property
    def has_answers(self) -> bool:
        return all(question.answer is not None for question in self.questions)

    @property
    def is_sutd(self) -> bool:
        """SUTD-TrafficQA or any part of it, by its layout and its videos' names."""
        return self.layout is SUTD and is_published(SUTD, [q.video for q in self.questions + self.skipped], ())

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
            rows = f" in its {self.split} rows" if self.split else ""
            raise InputError(f"{self.path}: has no answers{rows}, which {purpose} needs")


def needed_sentences(questions: Sequence[Question], wordings: Iterable[str]) -> list[str]:
    """The questions themselves, and their options in some of the `OPTION_WORDINGS`."""
    sentences = {text for name in wordings for question in questions for text in question.sentences(name)}
    return sorted(sentences.union(question.text for question in questions) - {""})
