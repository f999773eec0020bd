"""Tests a run that was trained on one type.

Such a run learns its type's embedding as a constant that every question has. A type that it never saw would go without,
and lose accuracy for that alone. So the model is told that every question is of the trained type, which is right for
any use that it makes of types.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.hardware import choose_devices
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.finished_run import FinishedRun
from qtgvqa.pipeline.training.loop import score_questions


def answer_as_trained_type(
    run: FinishedRun, questions: Sequence[Question], cache: FeatureCache, device: str, weights: Path | None
) -> list[int]:
    """Each question's chosen option."""
    training, rules = run.config.training, run.manifest["statement_rules"]
    retyped = [replace(question, type=training.only_type, rules=rules) for question in questions]
    model = run.load_model(weights)
    features = Features(retyped, cache, choose_devices(device)[0], model.reads, reuses_frames=False)
    asked = QuestionSet(retyped, features, run.manifest["types"])
    scores = score_questions(model.to(asked.device), asked, training.precision)  # [questions, options]
    return scores.argmax(1).tolist()
