"""Tem-adapter (Chen et al., 2023): the two aligners that QTG-VQA builds on, with their own loss."""

from dataclasses import asdict, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from qtgvqa.models.base import Setup, bounded
from qtgvqa.models.qtg import QTG
from qtgvqa.models.qtg.settings import AlignerSettings, QTGSettings


class TemAdapter(QTG):
    @dataclass(frozen=True)
    class Settings(AlignerSettings):
        hinge_weight: float = bounded(0.01, 0)

    def __init__(self, settings: Settings, setup: Setup) -> None:
        shared = asdict(settings)
        self.hinge_weight = shared.pop("hinge_weight")
        unguided = QTGSettings(
            **shared,
            type_embedding=False,
            adaptive_weights=False,
            type_losses=False,
            masked_frames=False,
            starts_from_clip=False,
            whitening=0,
        )
        super().__init__(unguided, setup)

    def answer_loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """The hinge, summed over the wrong options."""
        leads = scores.gather(1, answers[:, None]) - scores.scatter(1, answers[:, None], -torch.inf)  # [Q, O]
        return F.relu(self.settings.margin - leads).sum(1)

    def answer_terms(self, scores: Tensor, answers: Tensor, types: Tensor) -> dict[str, Tensor]:
        return {"hinge": self.hinge_weight * self.answer_loss(scores, answers).mean()}
