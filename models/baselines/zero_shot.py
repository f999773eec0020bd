"""CLIP as it is: the cosine of the mean frame with each option's sentence. Nothing is trained."""

from torch import Tensor

from qtgvqa.models.base import Model
from qtgvqa.models.baselines.matching import cosine_scores, mean_frames
from qtgvqa.models.batch import Batch


class ClipTemplate(Model):
    training_defaults = {"epochs": 1}

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.statements)


class Clip(ClipTemplate):
    reads = ("joined",)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.joined)
