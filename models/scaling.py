"""CLIP's embeddings of one data set share most of their length; the model gets what differs."""

from collections.abc import Iterable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.batch import Batch

_VARIANCE_FLOOR = 1.0  # in mean variances: weaker directions are hardly damped, and none is blown up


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
        count = 0
        sums, squares = self.mean.new_zeros(2, len(self.mean), dtype=torch.float64)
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


class Whitener(nn.Module):
    """Centres unit vectors on the training mean, and damps the directions in which they vary most.

    A few such directions, as for a sentence's length or a camera's view, would otherwise decide every cosine.
    """

    def __init__(self, width: int, strength: float, norm: float = 1.0) -> None:
        """A strength of 0 only centres, and 1 whitens fully. The results have the length `norm`."""
        super().__init__()
        self.strength, self.norm = strength, norm
        self.mean = nn.Buffer(torch.zeros(width))
        self.matrix = nn.Buffer(torch.eye(width))

    def fit(self, chunks: Iterable[Tensor]) -> None:
        """One pass over chunks [..., width]."""
        mean, covariance = mean_and_covariance(unit(chunk.to(self.mean)) for chunk in chunks)
        variances, directions = torch.linalg.eigh(covariance)
        floor = _VARIANCE_FLOOR * variances.mean().clamp(min=1e-6)
        gains = (1 + variances.clamp(min=0) / floor) ** (-self.strength / 2)
        self.mean.copy_(mean)
        self.matrix.copy_((directions * gains) @ directions.T)

    def centre(self, vectors: Tensor) -> Tensor:
        return unit(vectors) - self.mean

    def whiten(self, centred: Tensor) -> Tensor:
        with torch.autocast(centred.device.type, enabled=False):
            return self.norm * unit(centred @ self.matrix)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.whiten(self.centre(vectors))


def mean_and_covariance(chunks: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """[width] and [width, width] in float64, from chunks [..., width]."""
    count = 0
    sums = torch.zeros(())
    products = torch.zeros(())
    for chunk in chunks:
        vectors = chunk.flatten(0, -2)
        count += len(vectors)
        sums = sums + vectors.sum(0).double()
        products = products + (vectors.T @ vectors).double()
    mean = sums / count
    return mean, products / count - mean.outer(mean)


def unit(vectors: Tensor) -> Tensor:
    """Of length 1, except that one made of rounding errors stays near zero."""
    return F.normalize(vectors, dim=-1, eps=1e-3)


class Standardisers(nn.ModuleDict):
    """One for each of some fields of a batch."""

    def __init__(self, width: int, *fields: str) -> None:
        super().__init__({name: Standardiser(width) for name in fields})

    def fit(self, features: TrainingFeatures) -> None:
        for name, scaler in self.items():
            cast(Standardiser, scaler).fit(features(name))

    def forward(self, batch: Batch) -> list[Tensor]:
        return [scaler(getattr(batch, name)) for name, scaler in self.items()]
