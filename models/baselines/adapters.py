"""The baselines that add residual bottlenecks to CLIP."""

from dataclasses import dataclass

from torch import Tensor, nn

from qtgvqa.models.base import Model, Setup, bounded
from qtgvqa.models.baselines.matching import Adapter, cosine_scores, mean_frames
from qtgvqa.models.baselines.text_tower import TunedText
from qtgvqa.models.batch import Batch


class ClipAdapter(Model):
    """CLIP-Adapter (Gao et al., 2024): one on each of the two embeddings."""

    @dataclass(frozen=True)
    class Settings:
        bottleneck: int = bounded(128, 1, 8192)

    training_defaults = {"learning_rate": 1e-3}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.video_adapter = Adapter(setup.width, settings.bottleneck)
        self.text_adapter = Adapter(setup.width, settings.bottleneck)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(self.video_adapter(mean_frames(batch)), self.text_adapter(batch.statements))


class MultiAdapter(TunedText):
    """One inside each block of the text tower, after its feed-forward part (Pan et al., 2022)."""

    @dataclass(frozen=True)
    class Settings:
        bottleneck: int = bounded(64, 1, 8192)

    training_defaults = {"learning_rate": 3e-3, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        for block in self.tower.blocks:
            block.mlp = nn.Sequential(block.mlp, Adapter(self.tower.positions.shape[1], settings.bottleneck))
