"""Tells a question's type from its embedding, for a question that comes without one.

Q questions, D embedding width, N question types.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

_RIDGE = 0.01  # of the mean variance


def fit_type_predictor(chunks: Iterable[tuple[Tensor, Tensor]], type_count: int) -> Tensor:
    """Least squares from embeddings [Q, D] to their one-hot types [Q]. Returns [D + 1, N], the last row a bias."""
    moments = sum(
        (_with_ones(x).T @ torch.cat([_with_ones(x), F.one_hot(y, type_count)], 1) for x, y in chunks), torch.zeros(())
    )
    gram, targets = moments.cpu().split([len(moments), type_count], 1)
    variance = (gram.diagonal()[:-1] - gram[-1, :-1].square() / gram[-1, -1]).mean()
    gram.diagonal()[:-1] += _RIDGE * variance + 1e-6
    return torch.linalg.solve(gram, targets).float()


def predict_types(predictor: Tensor, questions: Tensor) -> Tensor:
    """[Q] from [Q, D]."""
    return (_with_ones(questions) @ predictor.to(questions.device).double()).argmax(1)


def _with_ones(questions: Tensor) -> Tensor:
    return F.pad(F.normalize(questions.double()), (0, 1), value=1)
