"""Text only: shows how much of a data set can be answered without the video."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qtgvqa.models.base import Model, Setup, TrainingFeatures, bounded
from qtgvqa.models.batch import Batch
from qtgvqa.models.layers import OptionScorer
from qtgvqa.models.scaling import Standardisers


class Blind(Model):
    @dataclass(frozen=True)
    class Settings:
        hidden: int = bounded(256, 1, 8192)
        dropout: float = bounded(0.1, 0, 0.99)

    training_defaults = {"learning_rate": 1e-3}
    reads = ("options",)

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.inputs = Standardisers(setup.width, "questions", "statements", "options")
        self.scorer = OptionScorer(setup.width, 2 * setup.width, settings.hidden, settings.dropout)

    def prepare(self, features: TrainingFeatures) -> None:
        self.inputs.fit(features)

    def score(self, batch: Batch) -> Tensor:
        questions, statements, options = self.inputs(batch)
        return self.scorer(questions, torch.cat([statements, options], -1))
