"""The baselines that tune the text tower's own weights."""

from torch import Tensor, nn

from qtgvqa.models.base import Model, NoSettings, Setup
from qtgvqa.models.baselines.matching import cosine_scores, mean_frames
from qtgvqa.models.baselines.text_tower import TunedText
from qtgvqa.models.batch import Batch


class FinetuneFull(TunedText):
    """Every parameter."""

    training_defaults = {"learning_rate": 1e-5, "epochs": 10}

    def __init__(self, settings: NoSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.tower.requires_grad_(True)


class FinetunePartial(Model):
    """The text projection alone. It is linear and invertible, so a linear layer after it can learn the same."""

    training_defaults = {"learning_rate": 1e-3}

    def __init__(self, settings: NoSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # The identity is kept apart, where mixed precision cannot round small updates away.
        self.update = nn.Linear(setup.width, setup.width, bias=False)
        nn.init.zeros_(self.update.weight)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.statements + self.update(batch.statements))
