"""Tunes the text projection alone. It is linear and invertible, so a linear layer after it can learn the same."""

from torch import Tensor, nn

from qtgvqa.models.base import Model, NoSettings, Setup
from qtgvqa.models.baselines.matching import cosine_scores, mean_frames
from qtgvqa.models.batch import Batch


class FinetunePartial(Model):
    training_defaults = {"learning_rate": 1e-3}

    def __init__(self, settings: NoSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # The identity is kept apart, where mixed precision cannot round small updates away.
        self.update = nn.Linear(setup.width, setup.width, bias=False)
        nn.init.zeros_(self.update.weight)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.statements + self.update(batch.statements))
