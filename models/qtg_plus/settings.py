"""The settings of qtg-plus. docs/settings.md explains each."""

from dataclasses import dataclass

from qtgvqa.models.base import bounded
from qtgvqa.models.type_guidance import GuidanceSettings


@dataclass(frozen=True)
class PlusSettings(GuidanceSettings):
    # CLIP's alignment
    alignment: bool = True
    moments: bool = True
    whitening: float = bounded(0.5, 0, 1)

    # The learners
    learners: int = bounded(4, 0, 16)
    hidden: int = bounded(128, 1, 8192)
    text_dropout: float = bounded(0.3, 0, 0.99)
    scene_noise: float = bounded(1.0, 0)
    motion: bool = True
    time_weights: bool = True
    attention: bool = True
    neighbours: bool = True
    rival_options: bool = True

    def __post_init__(self) -> None:
        if self.alignment and self.learners in (1, 2):
            raise ValueError(
                "learners must be 0, or 3 or more: one gets every video, and the others each leave some out"
            )
        if not (self.alignment or self.learners):
            raise ValueError("without alignment, learners must be at least 1")
