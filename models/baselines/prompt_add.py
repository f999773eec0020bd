"""Prompt tuning (Jia et al., 2022): learned vectors in front of the statement."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Setup, bounded
from qtgvqa.models.baselines.text_tower import TunedText
from qtgvqa.models.batch import Wording


class PromptAdd(TunedText):
    @dataclass(frozen=True)
    class Settings:
        prompt_length: int = bounded(4, 1, 32)

    training_defaults = {"learning_rate": 1e-1, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.prompt = nn.Parameter(0.02 * torch.randn(settings.prompt_length, self.tower.positions.shape[1]))

    def learned_words(self) -> Tensor:
        return self.prompt

    def tokens(self, wording: Wording, option: int) -> list[int]:
        return [*(-1 - row for row in range(len(self.prompt))), *super().tokens(wording, option)]
