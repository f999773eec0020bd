"""When two questions are the same one. The split, the overview and the caveats all ask here.

They are the same if their words and options are, apart from letter case, closing punctuation and the options' order,
and if they are about overlapping stretches of the same footage.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.datasets.question import Question, split_segment

Wording = tuple[str, tuple[str, ...]]


def footage_of(videos: Iterable[str], cache: FeatureCache) -> dict[str, str]:
    """For each name that the cache has, what all segments and copies of its video share."""
    footage = cache.contents(name for name in videos if name in cache.videos)
    for name in footage:
        source, segment = split_segment(name)
        if segment and cache.videos[name].is_imported:  # its features say nothing of the file's other segments
            footage[name] = source
    return footage


def identified(questions: Sequence[Question], cache: FeatureCache) -> list[Question]:
    """With `footage` by content, where the cache has the video."""
    footage = footage_of({question.video for question in questions}, cache)
    return [replace(question, content=footage.get(question.video, "")) for question in questions]


def question_digest(question: Question) -> str:
    return _digest(question.video, _plain_wording(question))


class KnownQuestions:
    """Questions that are known by their digests alone, as a run knows those that it used."""

    def __init__(self, digests: Iterable[str], footage: Mapping[str, str]) -> None:
        """`footage` is by video name."""
        self._digests = set(digests)
        self._names: dict[str, list[str]] = defaultdict(list)
        for name, content in footage.items():
            self._names[content].append(name)
        self._spans = {content: np.array([*map(_span, names)]).T for content, names in self._names.items()}

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "KnownQuestions":
        return cls(map(question_digest, questions), {question.video: question.footage for question in questions})

    def __contains__(self, question: Question) -> bool:
        if question.footage not in self._spans:
            return False
        start, end = _span(question.video)
        starts, ends = self._spans[question.footage]
        names = [self._names[question.footage][at] for at in np.flatnonzero((starts < end) & (start < ends))]
        # Runs of formats 1 and 2 took their digests of the words as they were written.
        as_written = question.text, tuple(sorted(filter(None, question.lettered or question.options)))
        wordings = _plain_wording(question), as_written
        return any(_digest(name, wording) in self._digests for name in names for wording in wordings)


def repeats(questions: Sequence[Question], *, whatever_options: bool = False) -> list[list[Question]]:
    """All the questions, in groups that hold the same one. Segments that overlap in a chain make one group."""
    alike: dict[object, list[Question]] = defaultdict(list)
    for question in questions:
        wording = _plain(question.text) if whatever_options else _plain_wording(question)
        alike[question.footage, wording].append(question)
    groups: list[list[Question]] = []
    for candidates in alike.values():
        reached = -math.inf
        for question in sorted(candidates, key=lambda question: _span(question.video)):
            start, end = _span(question.video)
            if start >= reached:
                groups.append([])
            groups[-1].append(question)
            reached = max(reached, end)
    return groups


def _span(video: str) -> tuple[float, float]:
    return split_segment(video)[1] or (0.0, math.inf)


def _plain_wording(question: Question) -> Wording:
    return _plain(question.text), tuple(sorted({_plain(option) for option in question.options if option}))


@lru_cache(maxsize=1 << 16)
def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold().rstrip("?!.\u3002 ")


def _digest(video: str, wording: Wording) -> str:
    return hashlib.sha256(json.dumps([video, *wording]).encode()).hexdigest()[:16]
