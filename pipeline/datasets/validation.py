"""Chooses the validation questions, none of which is a training question."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Literal, NamedTuple

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.identity import KnownQuestions, repeats
from qtgvqa.pipeline.datasets.question import Question

TrainAndVal = tuple[list[Question], list[Question]]  # for training, and for validation


class SplitRule(NamedTuple):
    share: float
    unit: Literal["auto", "video", "question"]
    seed: int
    only_type: str


def split_unit(annotations: Annotations, rule: SplitRule) -> Literal["video", "question"]:
    if rule.unit != "auto":
        return rule.unit
    # Nearly all of SUTD-TrafficQA's test videos occur in training, so its validation videos should too.
    return "question" if annotations.is_sutd else "video"


def split_questions(files: list[Annotations], rule: SplitRule) -> TrainAndVal:
    """From the training file and, if there is one, the validation file."""
    rule = rule._replace(unit=split_unit(files[0], rule))
    files = [_of_type(file, rule.only_type) for file in files]
    if len(files) == 1:
        return hold_out(files[0], rule)
    training, offered = (file.questions for file in files)
    trained_on = KnownQuestions.of(training)
    validation = [question for question in offered if question not in trained_on]
    if not validation:
        raise InputError(f"{files[1].path}: holds only training questions, so it cannot validate")
    if repeated := len(offered) - len(validation):
        say(f"{files[1].path}: leaving out {repeated:,} questions that are also in the training file.")
    return training, validation


def recorded_split(files: list[Annotations], rule: SplitRule, validation_ids: Collection[str]) -> TrainAndVal:
    """A run keeps the split that it began with."""
    files = [_of_type(file, rule.only_type) for file in files]
    training, validation = _parted(files[-1].questions, validation_ids)
    if len(files) > 1:
        training = files[0].questions
    trained_on = KnownQuestions.of(training)
    if repeated := sum(question in trained_on for question in validation):
        say(f"{repeated:,} of this run's validation questions are training questions. A new run would have none.")
    return training, validation


def hold_out(annotations: Annotations, rule: SplitRule) -> TrainAndVal:
    """The split ignores the training seed and the file's order."""
    questions = annotations.questions
    if not rule.share:
        return questions, []
    unit = split_unit(annotations, rule)
    groups = _by_video(questions) if unit == "video" else _by_question(questions)
    left_to_train = Counter(question.type for question in questions)
    held: set[str] = set()
    for key in sorted(groups, key=lambda key: hashlib.sha256(f"{rule.seed}:{key}".encode()).digest()):
        if len(held) >= rule.share * len(questions):
            break
        types = Counter(question.type for question in groups[key])
        if all(left_to_train[name] > count for name, count in types.items()):
            left_to_train.subtract(types)
            held.update(question.record_id for question in groups[key])
    if not held:
        raise InputError(
            f"{annotations.path}: too small to hold out a {unit} and still train on every type. "
            "Give --val FILE, or --set val_share=0 to keep the last epoch."
        )
    return _parted(questions, held)


def _by_video(questions: list[Question]) -> dict[str, list[Question]]:
    """Under the first of each video's names."""
    groups: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        groups[question.footage].append(question)
    # A file that was replaced between two extractions may have left one name with two contents.
    by_name: dict[str, list[Question]] = defaultdict(list)
    for group in groups.values():
        by_name[min(question.source for question in group)] += group
    return by_name


def _by_question(questions: list[Question]) -> dict[str, list[Question]]:
    """Asked again with other options, a question still gives its answer away."""
    groups = repeats(questions, whatever_options=True)
    return {min(f"{question.video}\0{question.text}" for question in group): group for group in groups}


def _parted(questions: list[Question], validation_ids: Collection[str]) -> TrainAndVal:
    held = set(validation_ids)
    return [q for q in questions if q.record_id not in held], [q for q in questions if q.record_id in held]


def _of_type(file: Annotations, name: str) -> Annotations:
    if not name:
        return file
    if questions := [question for question in file.questions if question.type.casefold() == name.casefold()]:
        return replace(file, questions=questions)
    raise InputError(f"{file.path}: has no questions of the type {name!r}")
