"""The terms of the loss (Eq. 9 to 11).

Q questions, O options, N question types, D embedding width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def hinge_loss(scores: Tensor, answers: Tensor, margin: float = 1.0) -> Tensor:
    """Eq. 9 for each question [Q], against its hardest wrong option. Blank options score -inf."""
    correct = scores.gather(1, answers[:, None]).squeeze(1)
    hardest_wrong = scores.scatter(1, answers[:, None], -torch.inf).amax(1)
    return F.relu(margin - (correct - hardest_wrong))


def reconstruction_loss(predicted: Tensor, target: Tensor, counts: Tensor) -> Tensor:
    """Eq. 10 as a mean over elements, on the positions [...] of frames [..., D] where `counts` is True."""
    errors = (predicted - target).square().mean(-1)
    return (errors * counts).sum() / counts.sum().clamp(min=1)


def mean_by_type(values: Tensor, types: Tensor, type_count: int) -> tuple[Tensor, Tensor]:
    """The mean of values [Q] for each type [N], zero where it is absent, and the types' counts [N]."""
    belongs = types[:, None] == torch.arange(type_count, device=types.device)  # [Q, N]
    counts = belongs.sum(0)
    return (values[:, None] * belongs).sum(0) / counts.clamp(min=1), counts


def type_losses(losses: Tensor, types: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 11: the plain mean and the weighted sum of each type's mean loss, over the types in the batch."""
    by_type, counts = mean_by_type(losses, types, len(weights))
    return by_type.sum() / (counts > 0).sum().clamp(min=1), (weights * by_type).sum()
