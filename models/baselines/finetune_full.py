"""Tunes every parameter of the text tower."""

from qtgvqa.models.base import NoSettings, Setup
from qtgvqa.models.baselines.text_tower import TunedText


class FinetuneFull(TunedText):
    training_defaults = {"learning_rate": 1e-5, "epochs": 10}

    def __init__(self, settings: NoSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.tower.requires_grad_(True)
