"""CLIP's embeddings of one data set share most of their length; the model gets what differs."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.batch import Batch


class Standardiser(nn.Module):
    """Subtracts the training mean, and scales so that the training vectors' root-mean-square length is `norm`."""

    def __init__(self, width: int, norm: float | None = None) -> None:
        """By default, the elements get unit variance."""
        super().__init__()
        self.norm = norm or width**0.5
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


class Standardisers(nn.Module):
    """One for each of some fields of a batch."""

    def __init__(self, width: int, *fields: str) -> None:
        super().__init__()
        self._scalers = {name: Standardiser(width) for name in fields}
        for name, scaler in self._scalers.items():
            self.add_module(name, scaler)

    def fit(self, features: TrainingFeatures) -> None:
        for name, scaler in self._scalers.items():
            scaler.fit(features(name))

    def forward(self, batch: Batch) -> list[Tensor]:
        return [scaler(getattr(batch, name)) for name, scaler in self._scalers.items()]
