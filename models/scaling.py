"""CLIP's embeddings of one data set share most of their length; the model gets what differs."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    """Subtracts the training mean, and scales so that the training vectors' root-mean-square length is `norm`."""

    def __init__(self, width: int, norm: float) -> None:
        super().__init__()
        self.norm = norm
        self.mean = nn.Buffer(torch.zeros(width))
        self.scale = nn.Buffer(torch.ones(()))

    def fit(self, chunks: Iterable[Tensor]) -> None:
        """One pass over chunks [..., width], which together need not fit in memory."""
        count, sums, squares = 0, *self.mean.new_zeros(2, len(self.mean), dtype=torch.float64)
        for chunk in chunks:
            vectors = chunk.flatten(0, -2).to(sums, copy=True)
            count += len(vectors)
            sums += vectors.sum(0)
            squares += vectors.square_().sum(0)
        self.mean.copy_(sums / count)
        spread = float((squares / count - (sums / count).square()).sum().clamp(min=0).sqrt())
        self.scale.fill_(self.norm / spread if spread > 1e-4 else 1.0)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) * self.scale
