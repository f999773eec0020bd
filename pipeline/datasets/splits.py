"""Chooses the validation questions and, of a single sheet, the test questions. None is a training question."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.identity import KnownQuestions, identified, repeats
from qtgvqa.pipeline.datasets.question import Question, group_numbers, unit_name
from qtgvqa.pipeline.datasets.reading import read_annotations, read_training_files

TrainAndVal = tuple[list[Question], list[Question]]  # for training, and for validation


class SplitRule(NamedTuple):
    share: float = 0.1
    unit: Literal["auto", "video", "question"] = "auto"
    seed: int = 0
    only_type: str = ""


_TEST_RULE = SplitRule(share=0.2, unit="video", seed=-1)


def split_unit(annotations: Annotations, rule: SplitRule) -> Literal["video", "question"]:
    if rule.unit != "auto":
        return rule.unit
    # Nearly all of SUTD-TrafficQA's test videos occur in training, so its validation videos should too.
    has_groups = unit_name(annotations.questions) == "group"
    return "question" if annotations.is_sutd and not has_groups else "video"


def is_only_sheet(training: Annotations, test: Path | None) -> bool:
    """Whether one file is to serve for training and for testing, and does not say which rows are for which."""
    return test is not None and test.exists() and test.samefile(training.path) and not is_divided(training)


def is_divided(file: Annotations) -> bool:
    return len(set(file.marks.values())) > 1


def with_test_held_out(sheet: Annotations, cache: FeatureCache) -> Annotations:
    """The choice depends on no setting, so all runs on a sheet share their test questions."""
    tested = _held_out_ids(identified(sheet.questions, cache), _TEST_RULE)
    if not tested:
        raise InputError(
            f"{sheet.path}: too small to hold out a {unit_name(sheet.questions)} for testing and still train on every "
            "type. Add a column, split, with train or test in each row."
        )
    return with_test_rows(sheet, lambda question: question.record_id in tested)


def with_test_rows(sheet: Annotations, is_tested: Callable[[Question], bool]) -> Annotations:
    """As if it had a split column. It stays as it is if it has one, or if all of its rows fall on one side."""
    marks = {question.record_id: "test" if is_tested(question) else "train" for question in sheet.questions}
    if is_divided(sheet) or len(set(marks.values())) < 2:
        return sheet
    return replace(sheet, marks=marks, has_made_split=True)


def read_all_splits(
    train: Path, val: Path | None, test: Path | None, cache: FeatureCache, columns: NamedColumns | None
) -> tuple[list[Annotations], Annotations | None]:
    """The training file with the validation file if there is one, and the test file, as a new run takes them."""
    training, *validation = read_training_files(train, val, columns)
    if not is_only_sheet(training, test):
        return [training, *validation], read_annotations(test, "test", columns) if test else None
    sheet = with_test_held_out(training, cache)
    return [sheet.for_split("train"), *validation], sheet.for_split("test")


def split_questions(files: list[Annotations], rule: SplitRule) -> TrainAndVal:
    """From the training file and, if there is one, the validation file."""
    if len(files) == 1:
        return hold_out(files[0], rule)
    files = [_of_type(file, rule.only_type) for file in files]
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
    questions = _of_type(annotations, rule.only_type).questions
    if not rule.share:
        return questions, []
    unit = split_unit(annotations, rule)
    held = _held_out_ids(questions, rule._replace(unit=unit))
    if not held:
        raise InputError(
            f"{annotations.path}: too small to hold out a {unit_name(questions) if unit == 'video' else unit} and "
            "still train on every type. Give --val FILE, or --set val_share=0 to keep the last epoch."
        )
    return _parted(questions, held)


def _held_out_ids(questions: list[Question], rule: SplitRule) -> set[str]:
    """The choice ignores the training seed and the file's order."""
    units = _by_video(questions) if rule.unit == "video" else _by_question(questions)
    wanted = rule.share * len(questions)

    def excess(key: str) -> float:
        """One camera may hold most of the questions. Such a unit is the last resort."""
        return max(0, len(units[key]) - 2 * wanted)

    left_to_train = Counter(question.type for question in questions)
    held: set[str] = set()
    for key in sorted(units, key=lambda key: (excess(key), hashlib.sha256(f"{rule.seed}:{key}".encode()).digest())):
        if len(held) >= wanted or (held and excess(key)):
            break
        types = Counter(question.type for question in units[key])
        if all(left_to_train[name] > count for name, count in types.items()):
            left_to_train.subtract(types)
            held.update(question.record_id for question in units[key])
    return held


def _by_video(questions: list[Question]) -> dict[str, list[Question]]:
    """Each video with its copies and its group, under the first of their names."""
    groups: dict[int, list[Question]] = defaultdict(list)
    for question, number in zip(questions, group_numbers(questions).tolist(), strict=True):
        groups[number].append(question)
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
