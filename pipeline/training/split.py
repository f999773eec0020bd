"""Holds out validation questions from the training file."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Literal

from qtgvqa.pipeline.config import TrainingSettings
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.progress import say
from qtgvqa.pipeline.training.provenance import question_digest


def split_unit(annotations: Annotations, settings: TrainingSettings) -> Literal["video", "question"]:
    if settings.val_unit != "auto":
        return settings.val_unit
    # Nearly all of SUTD-TrafficQA's test videos occur in training, so its validation videos should too.
    return "question" if annotations.is_sutd_training_set else "video"


def split_questions(files: list[Annotations], settings: TrainingSettings) -> tuple[list[Question], list[Question]]:
    """Training and validation questions, from the training file and, if there is one, the validation file."""
    if settings.only_type:
        settings = replace(settings, val_unit=split_unit(files[0], settings))
        files = [_of_type(file, settings.only_type) for file in files]
    if len(files) == 1:
        return hold_out(files[0], settings)
    training, offered = (file.questions for file in files)
    trained_on = set(map(question_digest, training))
    validation = [question for question in offered if question_digest(question) not in trained_on]
    if not validation:
        raise InputError(f"{files[1].path}: holds only training questions, so it cannot validate")
    if repeated := len(offered) - len(validation):
        say(f"{files[1].path}: leaving out {repeated:,} questions that are also in the training file.")
    return training, validation


def _of_type(file: Annotations, name: str) -> Annotations:
    if questions := [question for question in file.questions if question.type.casefold() == name.casefold()]:
        return replace(file, questions=questions)
    raise InputError(f"{file.path}: has no questions of the type {name!r}")


def hold_out(annotations: Annotations, settings: TrainingSettings) -> tuple[list[Question], list[Question]]:
    """Training and validation questions. The split ignores the training seed and the file's order."""
    questions = annotations.questions
    if not settings.val_share:
        return questions, []
    unit = split_unit(annotations, settings)
    groups: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        # A question asked twice of one video stays on one side.
        groups[question.source if unit == "video" else f"{question.video}\0{question.text}"].append(question)

    left_to_train = Counter(question.type for question in questions)
    held: set[str] = set()
    for key in sorted(groups, key=lambda key: hashlib.sha256(f"{settings.val_seed}:{key}".encode()).digest()):
        if len(held) >= settings.val_share * len(questions):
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
    return [q for q in questions if q.record_id not in held], [q for q in questions if q.record_id in held]
