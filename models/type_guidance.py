"""Type guidance for any model: the type embedding (Eq. 2), AWMTL (Eq. 3 to 5) and the type losses (Eq. 11).

Q questions, D embedding width, N question types.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from qtgvqa.models.base import bounded
from qtgvqa.models.batch import UNSEEN_TYPE
from qtgvqa.models.losses import mean_by_type, type_losses


@dataclass(frozen=True)
class GuidanceSettings:
    type_embedding: bool = True
    adaptive_weights: bool = True
    type_losses: bool = True
    alpha: float = bounded(0.5, 0, 1)
    favoured_types: Literal["hard", "easy"] = "hard"
    type_loss_weights: Literal["frequency", "inverse-frequency"] = "frequency"


class TypeGuidance(nn.Module):
    """Add `guidance(types)` to a query, train on `guidance.loss(...)`, and call `end_epoch()` after each epoch."""

    def __init__(
        self, type_counts: Sequence[int] | Tensor, width: int, settings: GuidanceSettings | None = None
    ) -> None:
        """`type_counts` [N] has the number of training questions of each type."""
        super().__init__()
        self.settings = settings = settings or GuidanceSettings()
        counts = torch.as_tensor(type_counts, device="cpu")
        if not (counts.dim() == 1 and len(counts) and counts.min() > 0):
            raise ValueError("type_counts must give each type at least one training question")
        self.embedding = TypeEmbedding(len(counts), width) if settings.type_embedding else None
        self.awmtl = AWMTL(len(counts), settings.alpha, favours_hard_types=settings.favoured_types == "hard")
        shares = counts if settings.type_loss_weights == "frequency" else 1 / counts
        self.type_loss_weights = nn.Buffer(shares / shares.sum())
        self.tally = nn.Buffer(torch.zeros(3, len(counts)), persistent=False)  # the epoch's losses, hits and counts
        self.width = width

    def forward(self, types: Tensor) -> Tensor:
        """w_q e_q [Q, D] from types [Q]. It is zero at the start, and for UNSEEN_TYPE."""
        if self.embedding is None:
            return self.tally.new_zeros(len(types), self.width)
        return self.embedding(types, self.awmtl.weights)

    def loss(self, losses: Tensor, is_right: Tensor, types: Tensor) -> Tensor:
        """The number to minimise, from each question's loss [Q], whether it was right [Q], and its type [Q]."""
        return torch.stack(list(self.loss_terms(losses, is_right, types).values())).sum()

    def loss_terms(self, losses: Tensor, is_right: Tensor, types: Tensor) -> dict[str, Tensor]:
        """The summands of `loss`. In training mode, the questions also count towards `end_epoch`."""
        if not losses.shape == is_right.shape == types.shape:
            raise ValueError('give a loss (reduction="none"), an outcome and a type for each question')
        if self.training:
            for row, values in enumerate((losses.detach().float(), is_right.float())):
                means, counts = mean_by_type(values, types, self.tally.shape[1])
                self.tally[row] += means * counts
            self.tally[2] += counts
        terms = {"answer": (self.awmtl.loss_scale(types) * losses).mean()}
        if self.settings.type_losses:
            terms["avg_type"], terms["freq_weighted"] = type_losses(losses, types, self.type_loss_weights)
        return terms

    def end_epoch(self) -> None:
        """Sets the types' weights from the epoch's losses. A type that the epoch lacked counts as an average one."""
        sums, counts = self.tally[:2], self.tally[2]
        if self.settings.adaptive_weights and counts.any():
            self.awmtl.update(*torch.where(counts > 0, sums / counts, sums.sum(1, keepdim=True) / counts.sum()))
        self.tally.zero_()

    def state_by_type(self, earlier: "TypeGuidance", types_then: Tensor) -> dict[str, Tensor]:
        """A known type keeps the guidance that it had, and a new one starts with none. The weights start anew."""
        state = self.state_dict()
        if self.embedding:
            state["embedding.weight"] = earlier(types_then).detach() * len(types_then)
        return state


class TypeEmbedding(nn.Module):
    """Eq. 2, e_q = W one_hot(q), weighted as Eq. 6 takes it. W starts at zero, which guides nothing."""

    def __init__(self, type_count: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(type_count, width))

    def forward(self, types: Tensor, type_weights: Tensor) -> Tensor:
        """w_q e_q [Q, D] from types [Q] and w [N]; zero for a type that training did not see."""
        guidance = (type_weights[:, None] * self.weight).index_select(0, types.clamp(min=0))
        return guidance * (types != UNSEEN_TYPE)[:, None]


class AWMTL(nn.Module):
    """One weight for each type. It is a buffer: saved with the model, and changed only by `update`."""

    def __init__(self, type_count: int, alpha: float = 0.5, favours_hard_types: bool = True) -> None:
        super().__init__()
        self.alpha = alpha
        # Eq. 4 prints softmax(-P), which favours the easy types; the paper's text says the opposite, twice.
        self.sign = 1.0 if favours_hard_types else -1.0
        self.weights = nn.Buffer(torch.full((type_count,), 1 / type_count))

    @torch.no_grad()
    def update(self, loss: Tensor, accuracy: Tensor) -> None:
        """From an epoch's training loss [N] and accuracy [N], the latter from 0 to 1."""
        difficulty = self.alpha * loss + (1 - self.alpha) * (1 - accuracy)  # Eq. 3
        self.weights.copy_(torch.softmax(self.sign * difficulty, 0))  # Eq. 4

    def loss_scale(self, types: Tensor) -> Tensor:
        """Eq. 5 as N w_q [Q]: shared parameters cannot have a learning rate for each type, but losses can."""
        return torch.where(types == UNSEEN_TYPE, 1, len(self.weights) * self.weights[types])
