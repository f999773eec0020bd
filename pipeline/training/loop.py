"""One model's optimisation, an epoch at a time, and its scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtgvqa.models.losses import mean_by_type
from qtgvqa.models.qtg import QTG
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import mixed_precision
from qtgvqa.pipeline.metrics import compute_metrics
from qtgvqa.pipeline.training.data import QuestionSet

_SCORING_BATCH = 32


def build_model(config: Config, width: int, type_count: int) -> QTG:
    try:
        return MODELS[config.model_name][0](config.model, width, type_count)
    except ValueError as error:
        raise InputError(f"settings: {error}") from error


@torch.no_grad()
def score_questions(
    model: QTG, questions: QuestionSet, precision: str, on_batch: Callable[[int], object] = lambda _: None
) -> Tensor:
    """Scores [questions, options]."""
    model.eval()
    rows, scores = [], []
    for batch_rows, batch in questions.batches(_SCORING_BATCH):
        rows.append(batch_rows)
        with mixed_precision(questions.device, precision):
            scores.append(model(batch))
        if not torch.equal(scores[-1].isfinite(), batch.is_option):
            raise WorkFailedError("the model's scores are not finite")
        on_batch(len(batch_rows))
    return torch.cat(scores)[torch.cat(rows).argsort()]


class Trainer:
    def __init__(self, config: Config, training: QuestionSet, type_names: Sequence[str]) -> None:
        self._settings, self._training, self._type_names = config.training, training, type_names
        torch.manual_seed(self._settings.seed)
        self.model = build_model(config, training.width, len(type_names)).to(training.device)
        self.model.fit_statistics(*training.distinct_features(), training.types.bincount())
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=True)
        self.steps_per_epoch = training.batch_count(self._settings.batch_size)
        self._answers = training.answers()

    def train_epoch(self, epoch: int, on_step: Callable[[], object] = lambda: None) -> dict[str, Any]:
        """Epochs count from 1. Randomness and rate follow from the number, so a resumed run needs no more state."""
        settings, model, training = self._settings, self.model.train(), self._training
        rng = np.random.default_rng([settings.seed, epoch])
        torch.manual_seed(rng.integers(2**63))
        rate = settings.learning_rate * 0.5 ** ((epoch - 1) // settings.halve_every)
        self.optimizer.param_groups[0]["lr"] = rate

        losses, hits = torch.zeros(2, len(training), device=training.device)
        terms: dict[str, list[Tensor]] = defaultdict(list)
        for rows, batch in training.batches(settings.batch_size, rng):
            answers = self._answers[rows]
            with mixed_precision(training.device, settings.precision):
                loss = model.training_loss(batch, answers)
            self.optimizer.zero_grad()
            loss.total.backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.max_gradient_norm)
            self.optimizer.step()
            scores = loss.scores.detach()
            losses[rows], hits[rows] = (
                model.answer_loss(scores, answers),
                (scores.argmax(1) == answers).float(),
            )
            for name, value in ({"total": loss.total, "gradient_norm": norm} | loss.terms).items():
                terms[name].append(value.detach())
            on_step()

        means = {name: torch.stack(values).mean().item() for name, values in terms.items()}
        if not np.isfinite(list(means.values())).all():
            raise WorkFailedError("the loss is not finite")
        type_loss, type_accuracy = (
            mean_by_type(values, training.types, len(self._type_names))[0] for values in (losses, hits)
        )
        by_type = zip(type_loss.tolist(), type_accuracy.tolist(), model.awmtl.weights.tolist(), strict=True)
        model.end_epoch(type_loss, type_accuracy)
        return {
            "learning_rate": rate,
            "loss": losses.mean().item(),
            "avg_acc": 100 * hits.mean().item(),
            "terms": means,
            "per_type": {
                name: {"loss": loss, "accuracy": 100 * accuracy, "weight": weight}
                for name, (loss, accuracy, weight) in zip(self._type_names, by_type, strict=True)
            },
        }

    def validate(self, validation: QuestionSet) -> dict[str, Any]:
        scores = score_questions(self.model, validation, self._settings.precision)
        losses = self.model.answer_loss(scores, validation.answers()).cpu().numpy()
        metrics = compute_metrics(validation.questions, scores.argmax(1).tolist())
        types = np.array([question.type for question in validation.questions])
        return metrics | {
            "loss": float(losses.mean()),
            "per_type": {
                name: row | {"loss": float(losses[types == name].mean())} for name, row in metrics["per_type"].items()
            },
        }
