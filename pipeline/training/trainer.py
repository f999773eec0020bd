"""One model's optimisation, an epoch at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtgvqa.models import Batch, Model, TypeGuidance
from qtgvqa.models.losses import mean_by_type
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.errors import WorkFailedError
from qtgvqa.pipeline.common.hardware import mixed_precision
from qtgvqa.pipeline.config import TrainingSettings
from qtgvqa.pipeline.scoring.metrics import compute_metrics
from qtgvqa.pipeline.scoring.scores import score_questions
from qtgvqa.pipeline.training.averaging import WeightAverage


class Trainer:
    def __init__(
        self, model: Model, settings: TrainingSettings, training: QuestionSet, type_names: Sequence[str]
    ) -> None:
        self.settings = settings
        self._training = training
        self._type_names = type_names
        self.model = model.to(training.device)
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._guidances = [module for module in model.modules() if isinstance(module, TypeGuidance)]
        self.optimizer = torch.optim.Adam([{"params": self._trained}], fused=True)
        self.average = WeightAverage(self._trained, settings.average_over)
        self.steps_per_epoch = training.batch_count(self.settings.batch_size)
        self._answers = training.answers()

    @torch.no_grad()
    def prepare(self) -> None:
        """Before the first epoch. A resumed run has the results in its checkpoint."""
        torch.manual_seed(self.settings.seed)
        self.model.prepare(self._training.distinct)

    def train_epoch(self, epoch: int, on_step: Callable[[], object] = lambda: None) -> dict[str, Any]:
        """Epochs count from 1. Randomness and rate follow from the number, so a resumed run needs no more state."""
        settings = self.settings
        model = self.model.train()
        training = self._training
        rng = np.random.default_rng([settings.seed, epoch])
        torch.manual_seed(rng.integers(2**63))
        rate = settings.learning_rate * 0.5 ** ((epoch - 1) // settings.halve_every)
        self.optimizer.param_groups[0]["lr"] = rate

        terms: dict[str, list[Tensor]] = defaultdict(list)
        losses, hits = torch.zeros(2, len(training), device=training.device)
        first_step = (epoch - 1) * self.steps_per_epoch
        for step, (rows, batch) in enumerate(training.batches(settings.batch_size, rng), first_step):
            answers = self._answers[rows]
            scores, figures = self._step(batch, answers)
            losses[rows] = model.answer_loss(scores, answers).detach()
            hits[rows] = (scores.argmax(1) == answers).float()
            for name, value in figures.items():
                terms[name].append(value.detach())
            self.average.update(step)
            on_step()

        means = {name: torch.stack(values).mean().item() for name, values in terms.items()}
        if not np.isfinite(list(means.values())).all():
            raise WorkFailedError("the loss is not finite")
        type_loss, type_accuracy = (
            mean_by_type(values, training.types, len(self._type_names))[0] for values in (losses, hits)
        )
        by_type = {"loss": type_loss.tolist(), "accuracy": [100 * share for share in type_accuracy.tolist()]}
        for guidance in self._guidances:
            by_type.setdefault("weight", guidance.awmtl.weights.tolist())
            guidance.end_epoch()
        model.end_epoch()
        return {
            "learning_rate": rate,
            "loss": losses.mean().item(),
            "avg_acc": 100 * hits.mean().item(),
            "terms": means,
            "per_type": {
                name: {quantity: values[at] for quantity, values in by_type.items()}
                for at, name in enumerate(self._type_names)
            },
        }

    def _step(self, batch: Batch, answers: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The scores [questions, options], and the figures for the history."""
        with mixed_precision(answers.device, self.settings.precision):
            loss = self.model.training_loss(batch, answers)
        self.optimizer.zero_grad()
        if self._trained:
            loss.total.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._trained, self.settings.max_gradient_norm)
        self.optimizer.step()
        return loss.scores.detach(), {"total": loss.total, "gradient_norm": norm} | loss.terms

    @torch.no_grad()
    def validate(self, validation: QuestionSet) -> dict[str, Any]:
        with self.average.in_place():
            scores = score_questions(self.model, validation, self.settings.precision)
            losses = self.model.answer_loss(scores, validation.answers()).cpu().numpy()
        metrics = compute_metrics(validation.questions, scores.argmax(1).tolist())
        types = np.array([question.type for question in validation.questions])
        return metrics | {
            "loss": float(losses.mean()),
            "per_type": {
                name: row | {"loss": float(losses[types == name].mean())} for name, row in metrics["per_type"].items()
            },
        }
