"""CLIP's own way to answer, and the adapter that several baselines put into it.

V videos, Q questions, O options, D embedding width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.batch import Batch

_CLIP_LOGIT_SCALE = 100


def mean_frames(batch: Batch) -> Tensor:
    """[Q, D]."""
    return batch.frames.mean((1, 2)).index_select(0, batch.video_of)


def cosine_scores(videos: Tensor, texts: Tensor) -> Tensor:
    """[Q, D] and [Q, O, D] to [Q, O]. The cosines of rival options differ by less than bfloat16 resolves."""
    with torch.autocast(videos.device.type, enabled=False):
        return _CLIP_LOGIT_SCALE * F.cosine_similarity(videos.float()[:, None], texts.float(), -1)


class Adapter(nn.Module):
    """A residual bottleneck that starts as the identity, so that training starts from CLIP's answers."""

    def __init__(self, width: int, bottleneck: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, bottleneck), nn.Linear(bottleneck, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.up(F.gelu(self.down(x)))
