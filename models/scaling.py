"""CLIP's embeddings of one data set share most of their length; the model gets what differs."""

import torch
from torch import Tensor, nn

_ROWS_PER_CHUNK = 8192


class Standardiser(nn.Module):
    """Subtracts the training mean, and scales so that the training vectors' root-mean-square length is `norm`."""

    def __init__(self, width: int, norm: float) -> None:
        super().__init__()
        self.norm = norm
        self.mean = nn.Buffer(torch.zeros(width))
        self.scale = nn.Buffer(torch.ones(()))

    def fit(self, vectors: Tensor) -> None:
        """vectors [..., width], possibly too many to copy at once."""
        chunks = vectors.flatten(0, -2).split(_ROWS_PER_CHUNK)
        count = sum(map(len, chunks))
        self.mean.copy_(sum(chunk.sum(0, dtype=torch.float64) for chunk in chunks) / count)  # type: ignore[arg-type]
        spread = (sum(float((chunk.to(self.mean) - self.mean).square().sum()) for chunk in chunks) / count) ** 0.5
        self.scale.fill_(self.norm / spread if spread > 1e-6 else 1.0)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) * self.scale
