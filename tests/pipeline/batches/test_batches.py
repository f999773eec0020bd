"""The validation split, and the batches made from it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from qtgvqa.cache import FeatureCache
from qtgvqa.models.batch import UNSEEN_TYPE
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import TrainingSettings
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.splits import hold_out, split_unit


def annotations(pairs):
    questions = [Question(str(n), video, f"{n}?", kind, ("a", "b"), 0) for n, (video, kind) in enumerate(pairs)]
    return Annotations(Path("a.jsonl"), "", questions)


@given(st.lists(st.tuples(st.integers(0, 30).map(str), st.sampled_from("UUUAF")), min_size=10), st.integers(0, 9))
def test_whole_videos_are_held_out_and_every_type_still_trains(pairs, seed):
    file = annotations(pairs)
    try:
        training, validation = hold_out(file, TrainingSettings(val_seed=seed).split_rule)
    except InputError:
        assume(False)
    assert sorted(training + validation, key=lambda q: int(q.record_id)) == file.questions
    assert not {q.video for q in training} & {q.video for q in validation}
    assert {q.type for q in training} == {q.type for q in file.questions}


def test_the_split_follows_its_own_seed_alone():
    file = annotations((str(n // 2), "U") for n in range(200))
    first, same, other = (
        hold_out(file, TrainingSettings(**s).split_rule)[1] for s in ({}, {"seed": 1}, {"val_seed": 1})
    )
    assert len(first) == 20
    assert first == same != other


@pytest.mark.parametrize(
    ("name", "count", "unit"),
    [
        ("b_1ZV411k741_clip_{:03}.mp4", 56_460, "question"),
        ("b_1ZV411k741_clip_{:03}.mp4", 56_459, "question"),
        ("{}.mp4", 56_460, "video"),
    ],
)
def test_only_sutd_itself_is_split_by_question(name, count, unit):
    file = annotations((name.format(n // 6), "U") for n in range(count))
    assert split_unit(file, TrainingSettings().split_rule) == unit
    training, validation = hold_out(file, TrainingSettings().split_rule)
    assert bool({q.video for q in training} & {q.video for q in validation}) == (unit == "question")


def test_each_question_comes_once_with_its_own_features(toy):
    cache, questions = FeatureCache(toy.cache), read_annotations(toy.train).questions
    questions = questions[::2] + questions[1::2]
    data = QuestionSet(questions, Features(questions, cache, torch.device("cpu")), ["COIN"])
    batches = list(data.batches(32, np.random.default_rng(0)))
    assert sorted(torch.cat([rows for rows, _ in batches]).tolist()) == list(range(90))
    assert [len(batch.frames) for _, batch in batches] == [15, 15, 15]
    for rows, batch in batches:
        for at, question in enumerate(questions[row] for row in rows):
            np.testing.assert_array_equal(batch.frames[batch.video_of[at]], cache.frames(question.video))
            np.testing.assert_array_equal(batch.questions[at], cache.text(question.text))
            assert batch.is_option[at].tolist() == [bool(option) for option in question.options]
            expected = [cache.text(text) for text in question.statements if text]
            np.testing.assert_array_equal(batch.statements[at, batch.is_option[at]], expected)
            assert batch.types[at] == (0 if question.type == "coin" else UNSEEN_TYPE)
