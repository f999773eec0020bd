"""The question-type embedding (Eq. 2) and AWMTL (Eq. 3 to 5).

Q questions, D embedding width, N question types.
"""

import torch
from torch import Tensor, nn

from qtgvqa.models.batch import UNSEEN_TYPE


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
        return len(self.weights) * self.weights[types]
