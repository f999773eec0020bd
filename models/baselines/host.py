"""How a host takes type guidance: on its question, and in its loss, through the public API alone.

V videos, C clips, K frames a clip, Q questions, O options, D embedding width.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from qtgvqa.models import Batch, Model, Setup, TrainingLoss, TypeGuidance
from qtgvqa.models.base import TrainingFeatures, bounded
from qtgvqa.models.scaling import Standardiser, Standardisers


@dataclass(frozen=True)
class HostSettings:
    type_guidance: bool = False
    hidden: int = bounded(256, 8, 8192)
    dropout: float = bounded(0.1, 0, 0.99)


class Host(Model):
    Settings = HostSettings
    reads: ClassVar[tuple[str, ...]] = ("options",)

    def __init__(self, settings: HostSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.text = Standardisers(setup.width, "questions", "options")
        self.guidance = TypeGuidance(setup.type_counts, setup.width) if settings.type_guidance else None

    def prepare(self, features: TrainingFeatures) -> None:
        self.text.fit(features)

    def answer(self, batch: Batch, questions: Tensor, options: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Questions [Q, D] and options [Q, O, D] to scores [Q, O], and any further terms of the loss."""
        raise NotImplementedError

    def score(self, batch: Batch) -> Tensor:
        return self._guided_answer(batch)[0]

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        scores, terms = self._guided_answer(batch)
        scores = batch.masked(scores)
        losses = self.answer_loss(scores, answers)
        total = self.guidance.loss(losses, scores.argmax(1) == answers, batch.types) if self.guidance else losses.mean()
        return TrainingLoss(sum(terms.values(), total), terms, scores)

    def _guided_answer(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        questions, options = self.text(batch)
        return self.answer(batch, questions + self.guidance(batch.types) if self.guidance else questions, options)


class MotionFeatures(nn.Module):
    """Stands in for the originals' 3D network: how far, and how restlessly, the embedding moves in each clip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scaler = Standardiser(2 * width)

    def fit(self, features: TrainingFeatures) -> None:
        self.scaler.fit(map(_differences, features("frames")))

    def forward(self, frames: Tensor) -> Tensor:
        """[V, C, K, D] to [V, C, 2 D]."""
        return self.scaler(_differences(frames))


def _differences(frames: Tensor) -> Tensor:
    steps = frames.float().diff(dim=2, prepend=frames[:, :, :1].float())
    return torch.cat([steps.sum(2), steps.abs().mean(2)], -1)
