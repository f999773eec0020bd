"""The answers of `ask`, as text, JSON or a spreadsheet."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.features.sampling import Segment
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.csv_text import csv_bytes
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import Question

_COLUMNS = "video start end id question answer probability runner_up runner_up_probability type expected is_right"


@dataclass(frozen=True)
class Answer:
    question: str
    options: list[str]
    probabilities: list[float]
    index: int
    type: str
    type_is_predicted: bool
    is_calibrated: bool
    clip_effects: list[float] | None = None  # how far the answer's log-odds fall without each clip

    @property
    def answer(self) -> str:
        return self.options[self.index]

    @property
    def probability(self) -> float:
        return self.probabilities[self.index]

    def as_dict(self) -> dict[str, Any]:
        return {"answer": self.answer, "probability": self.probability} | asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{'>' if index == self.index else ' '} {chance:6.1%}  {option}"
            for index, (option, chance) in enumerate(zip(self.options, self.probabilities, strict=True))
        ]
        assumed = ", assumed from the question; --type sets it" if self.type_is_predicted else ""
        return "\n".join([*lines, f"Type: {self.type}{assumed}."])


class AnswerRow(NamedTuple):
    video: Path
    segment: Segment | None
    question: Question
    answer: Answer

    def as_dict(self) -> dict[str, Any]:
        return {"video": str(self.video), "segment": self.segment, "id": self.question.id} | self.answer.as_dict()

    def cells(self) -> list[object]:
        question, answer = self.question, self.answer
        rivals = [at for at in range(len(answer.options)) if at != answer.index]
        runner_up = max(rivals, key=answer.probabilities.__getitem__)
        cells: list[object] = [str(self.video), *(self.segment or ("", "")), question.id, question.text]
        cells += [answer.answer, round(answer.probability, 4)]
        cells += [answer.options[runner_up], round(answer.probabilities[runner_up], 4), answer.type]
        if question.answer is None:
            return [*cells, "", ""]
        return [*cells, question.options[question.answer], question.is_right(answer.index)]

    def __str__(self) -> str:
        seconds = f" ({self.segment.start:g} to {self.segment.end:g} s)" if self.segment else ""
        return f"{self.video}{seconds}: {self.question.text}  {self.answer.answer} ({self.answer.probability:.0%})"


def require_room(path: Path) -> None:
    """Before the work, so that none is lost. Only an earlier file of answers may be in the way."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the answers are written as CSV, so the name must end in .csv")
    if path.exists() and not path.read_bytes().startswith(_sheet([])):
        raise InputError(f"{path} exists, and is no file of answers. Name another with --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path.parent}: cannot write here")


def write_answers(path: Path, rows: Sequence[AnswerRow]) -> None:
    """Earlier answers that differ are kept beside the new ones."""
    content = _sheet(rows)
    if path.exists() and (old := path.read_bytes()) != content:
        kept = path.with_stem(f"{path.stem}-earlier-{hashlib.sha256(old).hexdigest()[:8]}")
        write_atomically(kept, old)
        say(f"The answers that were in {path} are now in {kept}.")
    write_atomically(path, content)


def _sheet(rows: Sequence[AnswerRow]) -> bytes:
    return csv_bytes([_COLUMNS.split(), *(row.cells() for row in rows)])
