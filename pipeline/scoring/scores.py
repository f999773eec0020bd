"""A model's score for each option of a set of questions."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from qtgvqa.cache import FeatureCache
from qtgvqa.models import Batch, Model, Setup
from qtgvqa.models.base import NoSettings
from qtgvqa.models.baselines.zero_shot import ClipTemplate
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.common.hardware import mixed_precision
from qtgvqa.pipeline.datasets.question import Question

_SCORING_BATCH = 32
_SCORING_BATCH_ON_GPU = 512


@torch.no_grad()
def score_questions(
    model: Model,
    questions: QuestionSet,
    precision: str,
    on_batch: Callable[[int], object] = lambda _: None,
    without_clip: int | None = None,
) -> Tensor:
    """Scores [questions, options]."""

    def score(batch: Batch) -> Tensor:
        with mixed_precision(questions.device, precision):
            scores = model(batch if without_clip is None else batch.without_clip(without_clip))
        on_batch(len(scores))
        return scores

    model.eval()
    if questions.device.type == "cuda":
        with suppress(torch.OutOfMemoryError):
            return _score_in_batches(score, questions, _SCORING_BATCH_ON_GPU)
    return _score_in_batches(score, questions, _SCORING_BATCH)


def _score_in_batches(score: Callable[[Batch], Tensor], questions: QuestionSet, size: int) -> Tensor:
    results = [(rows, score(batch), batch.is_option) for rows, batch in questions.batches(size)]
    rows, scores, is_option = map(torch.cat, zip(*results, strict=True))
    if not torch.equal(scores.isfinite(), is_option):
        if scores.isfinite().all():
            raise InputError("the model scores blank options. Override `score`, not `forward`, which masks them.")
        raise WorkFailedError("the model's scores are not finite")
    return scores[rows.argsort()]


def untrained_scores(questions: Sequence[Question], cache: FeatureCache, device: torch.device) -> Tensor:
    """Those of the model clip-template, which show at once whether training has helped."""
    asked = QuestionSet(questions, Features(questions, cache, device, reuses_frames=False), [])
    return score_questions(ClipTemplate(NoSettings(), Setup(asked.width, [])), asked, "fp32")
