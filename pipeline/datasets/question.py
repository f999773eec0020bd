"""One question, the same whichever file it came from."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qtgvqa.features.sampling import Segment
from qtgvqa.features.statements import RULES_VERSION, fallback, statements

_SEGMENT = re.compile(r"(.+)#t=(\d+\.\d+|\d(?:\.\d+)?e[+-]\d+),(\d+\.\d+|\d(?:\.\d+)?e[+-]\d+)", re.DOTALL)

# Each run of a sweep or a study reads its files anew, and wording them takes longer than that.
_remembered_statements = lru_cache(maxsize=1 << 17)(statements)


class Manner(NamedTuple):
    """How a run puts its questions to its model. It keeps the manner that it began with."""

    rules: int = RULES_VERSION  # the version that words the statements
    scores_blanks: bool = False  # whether a model may choose a blank option

    @property
    def predates_rules_3(self) -> bool:
        """Such runs keep options' letters, offer identical options twice, and cut a long sentence at its end."""
        return self.rules < 3


@dataclass(frozen=True)
class Question:
    record_id: str
    video: str  # a name, or NAME#t=START,END for a segment
    text: str
    type: str
    options: tuple[str, ...]  # "" where blank, so that every option keeps its index
    answer: int | None
    place: str = field(default="", compare=False)  # in its file, such as "line 3"
    manner: Manner = Manner()  # noqa: RUF009 (a tuple)
    twins_are_one: bool = False  # whether identical options are one answer; published sets count only the marked one
    shortened: str | None = None  # what stands for a text that leaves the options no room in the text tower
    content: str = field(default="", compare=False)  # its video's digest, once a cache has told it
    lettered: tuple[str, ...] = field(default=(), compare=False)  # the options as written, if "A. " opened them
    group: str = field(default="", compare=False)  # such as its source video or camera, which a split never parts

    @property
    def id(self) -> str:
        return self.record_id

    def asked_as(self, manner: Manner) -> "Question":
        return self if manner == self.manner else replace(self, manner=manner)

    @property
    def source(self) -> str:
        """The video's name without the segment."""
        return split_segment(self.video)[0]

    @property
    def footage(self) -> str:
        """The same for all segments and copies of one video. Without a cache, only its name is known."""
        return self.content or self.source

    @cached_property
    def statements(self) -> list[str]:
        return (
            _remembered_statements(self.text, self.worded_options, self.manner.rules)
            if self.shortened is None
            else self.joined
        )

    @property
    def joined(self) -> list[str]:
        text = self.text if self.shortened is None else self.shortened
        return [fallback(text, option) if option else "" for option in self.worded_options]

    @property
    def worded_options(self) -> tuple[str, ...]:
        return self.lettered if self.lettered and self.manner.predates_rules_3 else self.options

    def sentences(self, wording: str) -> list[str]:
        """One for each option, in one of `OPTION_WORDINGS`."""
        return list(self.worded_options if wording == "options" else getattr(self, wording))

    @property
    def keeps_options_whole(self) -> bool:
        return not self.manner.predates_rules_3

    @property
    def cut_key(self) -> str:
        """Under which a cache keeps `shortened`."""
        return hashlib.sha256(json.dumps([self.text, sorted(set(self.options) - {""})]).encode()).hexdigest()[:32]

    def is_too_long(self, cut_sentences: set[str]) -> bool:
        if not (cut_sentences and self.keeps_options_whole):
            return False
        return not cut_sentences.isdisjoint((*self.statements, *self.joined))

    def offered(self, wording: str) -> list[str]:
        """The sentence that a model gets for each option, in one of `OPTION_WORDINGS`; "" where it may not choose."""
        sentences = self.sentences(wording)
        if self.twins_are_one and not self.manner.predates_rules_3:
            sentences = [text if self._first_twin(at) == at else "" for at, text in enumerate(sentences)]
        if self.manner.scores_blanks:  # a blank adds nothing to the question
            sentences = [text if option else self.text for text, option in zip(sentences, self.options, strict=True)]
        return sentences

    @property
    def target(self) -> int | None:
        """The answer among the options on offer, which of identical ones is the first."""
        if self.twins_are_one and self.answer is not None:
            return self._first_twin(self.answer)
        return self.answer

    @property
    def chance(self) -> float:
        """Of guessing right among the different answers on offer."""
        filled = [option.lower() for option in self.options if option]
        answers = len(set(filled)) if self.twins_are_one else len(filled)
        blanks = self.options.count("") if self.manner.scores_blanks else 0
        return 1 / (answers + blanks)

    def is_right(self, choice: int) -> bool:
        if self.twins_are_one and self.answer is not None:
            return self._first_twin(choice) == self._first_twin(self.answer)
        return choice == self.answer

    def _first_twin(self, index: int) -> int:
        """Letter case does not tell options apart, since CLIP's tokenizer ignores it."""
        options = [option.lower() for option in self.options]
        return options.index(options[index])


def type_names(questions: Sequence[Question]) -> list[str]:
    """The most frequent first."""
    counts = Counter(question.type for question in questions)
    return sorted(counts, key=lambda name: (-counts[name], name))


def group_numbers(questions: Sequence[Question]) -> NDArray[np.intp]:
    """Counted from 0, and equal for questions that share their footage or their group, also by way of others."""
    footage = np.unique([question.footage for question in questions], return_inverse=True)[1]
    leaders = list(range(len(questions)))

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    first_in_group: dict[str, int] = {}
    for question, number in zip(questions, footage.tolist(), strict=True):
        if question.group:
            low, high = sorted((leader(number), leader(first_in_group.setdefault(question.group, number))))
            leaders[high] = low
    return np.unique([*map(leader, footage.tolist())], return_inverse=True)[1]


def unit_name(questions: Sequence[Question]) -> str:
    """What `group_numbers` counts."""
    return "group" if any(question.group for question in questions) else "video"


def segment_name(video: str, start: float, end: float) -> str:
    return f"{video}#t={start!r},{end!r}"


def split_segment(video: str) -> tuple[str, Segment | None]:
    match = _SEGMENT.fullmatch(video) if "#" in video else None
    return (match[1], Segment(float(match[2]), float(match[3]))) if match else (video, None)
