"""An adapter inside each block of the text tower, after its feed-forward part (Pan et al., 2022)."""

from dataclasses import dataclass

from torch import nn

from qtgvqa.models.base import Setup, bounded
from qtgvqa.models.baselines.matching import Adapter
from qtgvqa.models.baselines.text_tower import TunedText


class MultiAdapter(TunedText):
    @dataclass(frozen=True)
    class Settings:
        bottleneck: int = bounded(64, 1, 8192)

    training_defaults = {"learning_rate": 3e-3, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        for block in self.tower.blocks:
            block.mlp = nn.Sequential(block.mlp, Adapter(self.tower.positions.shape[1], settings.bottleneck))
