"""CLIP-Adapter (Gao et al., 2024): a residual bottleneck on each of the two embeddings."""

from dataclasses import dataclass

from torch import Tensor

from qtgvqa.models.base import Model, Setup, bounded
from qtgvqa.models.baselines.matching import Adapter, cosine_scores, mean_frames
from qtgvqa.models.batch import Batch


class ClipAdapter(Model):
    @dataclass(frozen=True)
    class Settings:
        bottleneck: int = bounded(128, 1, 8192)

    training_defaults = {"learning_rate": 1e-3}
    is_replayable = True

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.video_adapter = Adapter(setup.width, settings.bottleneck)
        self.text_adapter = Adapter(setup.width, settings.bottleneck)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(self.video_adapter(mean_frames(batch)), self.text_adapter(batch.statements))
