"""After Efficient-VideoQA (Lyu et al., 2023): the question queries one picture tiled from 16 frames.

V videos, Q questions, O options, D embedding width, W hidden width.
"""

import torch
from torch import Tensor, nn

from qtgvqa.models import Batch, Setup
from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.baselines.host import Host, HostSettings
from qtgvqa.models.layers import Attention
from qtgvqa.models.scaling import Standardiser


class EfficientVideoQA(Host):
    training_defaults = {"learning_rate": 1e-3}
    reads = ("options", "tiles")

    def __init__(self, settings: HostSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.tile_scaler = Standardiser(setup.width)
        self.tiles_in, self.question_in = (nn.Linear(setup.width, settings.hidden) for _ in range(2))
        self.options_in = nn.Linear(setup.width, settings.hidden, bias=False)
        self.attention = Attention(settings.hidden, 8, settings.dropout)

    def prepare(self, features: TrainingFeatures) -> None:
        super().prepare(features)
        self.tile_scaler.fit(features("tiles"))

    def answer(self, batch: Batch, questions: Tensor, options: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        tokens = self.tiles_in(self.tile_scaler(batch.tiles))  # [V, 50, W]
        found = self.attention(self.question_in(questions)[:, None], tokens, memory_of=batch.video_of)  # [Q, 1, W]
        return torch.sum(found.float() * self.options_in(options), -1) * found.shape[-1] ** -0.5, {}
