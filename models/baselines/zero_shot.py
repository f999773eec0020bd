"""CLIP as it is: the cosine of the video with each option's sentence. Nothing is trained.

Q questions, O options, T moments, D embedding width.
"""

import torch
from torch import Tensor

from qtgvqa.models.base import Model
from qtgvqa.models.baselines.matching import cosine_scores, mean_frames
from qtgvqa.models.batch import Batch
from qtgvqa.models.scaling import unit

_CONTRAST_SCALE = 10  # a middle way: three data sets called for 3, 9 and 29


class ClipTemplate(Model):
    training_defaults = {"epochs": 1}

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.statements)


class Clip(ClipTemplate):
    reads = ("joined",)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), batch.joined)


class ClipMoments(ClipTemplate):
    """What sets an option's two wordings apart from its rivals', against the moment that shows it best."""

    reads = ("joined", "moments")

    def score(self, batch: Batch) -> Tensor:
        with torch.autocast(batch.frames.device.type, enabled=False):
            texts = unit(unit(batch.statements) + unit(batch.joined))  # [Q, O, D]
            contrasts = unit(texts - batch.mean_option(texts))
            moments = unit(batch.frames.flatten(1, 2)).index_select(0, batch.video_of)  # [Q, T, D]
            return _CONTRAST_SCALE * (contrasts @ moments.mT).amax(-1)
