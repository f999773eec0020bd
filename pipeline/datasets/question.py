"""One question, the same whichever file it came from."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from qtgvqa.features.sampling import Segment
from qtgvqa.features.statements import RULES_VERSION, fallback, statements

_SEGMENT = re.compile(r"(.+)#t=(\d+\.\d+|\d(?:\.\d+)?e[+-]\d+),(\d+\.\d+|\d(?:\.\d+)?e[+-]\d+)", re.DOTALL)


@dataclass(frozen=True)
class Question:
    record_id: str
    video: str  # a name, or NAME#t=START,END for a segment
    text: str
    type: str
    options: tuple[str, ...]  # "" where blank, so that every option keeps its index
    answer: int | None
    place: str = field(default="", compare=False)  # in its file, such as "line 3"
    rules: int = RULES_VERSION  # the version that words its statements
    twins_are_one: bool = False  # whether identical options are one answer; published sets count only the marked one
    scores_blanks: bool = False  # whether a model may choose a blank option

    @property
    def source(self) -> str:
        """The video's name without the segment."""
        return split_segment(self.video)[0]

    @cached_property
    def statements(self) -> list[str]:
        return statements(self.text, self.options, self.rules)

    @property
    def joined(self) -> list[str]:
        return [fallback(self.text, option) if option else "" for option in self.options]

    @property
    def chance(self) -> float:
        """Of guessing right among the different answers on offer."""
        filled = [option for option in self.options if option]
        answers = len(set(filled)) if self.twins_are_one else len(filled)
        blanks = self.options.count("") if self.scores_blanks else 0
        return 1 / (answers + blanks)

    def is_right(self, choice: int) -> bool:
        if self.twins_are_one and self.answer is not None:
            return self.options[choice] == self.options[self.answer]
        return choice == self.answer


def segment_name(video: str, start: float, end: float) -> str:
    return f"{video}#t={start!r},{end!r}"


def split_segment(video: str) -> tuple[str, Segment | None]:
    match = _SEGMENT.fullmatch(video) if "#" in video else None
    return (match[1], Segment(float(match[2]), float(match[3]))) if match else (video, None)
