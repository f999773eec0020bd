"""How far to trust each cue, and the learners: a small logistic regression, fitted anew after each epoch.

Q questions, O options, N question types, E kinds of evidence.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.batch import UNSEEN_TYPE
from qtgvqa.models.qtg_plus.alignment import CUES

# The prior's standard deviations: for each cue, for the untrained score as a whole, and for the learners.
_LEEWAY = (*[1.5] * len(CUES), 1.0, 0.3)
_TYPE_LEEWAY = 0.5  # as a share of those
_FIT_STEPS = 100


class Trial(NamedTuple):
    """Questions whose answers show what the evidence is worth."""

    evidence: Tensor  # [Q, O, E]
    is_option: Tensor  # [Q, O]
    types: Tensor  # [Q]
    answers: Tensor  # [Q]


class Blend(nn.Module):
    """Its prior is the untrained score, so it departs from that only as far as the answers demand."""

    def __init__(self, type_count: int, is_typed: bool) -> None:
        super().__init__()
        self.first_weights = nn.Buffer(torch.tensor([*CUES.values()]))
        self.leeway = nn.Buffer(torch.tensor(_LEEWAY))
        self.type_leeway = _TYPE_LEEWAY if is_typed else 0.0
        self.shifts = nn.Buffer(torch.zeros(type_count + 1, len(_LEEWAY)))  # each type's own, and last those of all

    def evidence(self, cues: Tensor, learned: Tensor) -> Tensor:
        """[Q, O, E], from cues [Q, O, cues] and the learners' scores [Q, O]."""
        untrained = (cues * self.first_weights).sum(-1)
        return torch.cat([cues, untrained[..., None], learned[..., None]], -1)

    def forward(self, evidence: Tensor, types: Tensor) -> Tensor:
        """[Q, O]."""
        return self._scores(evidence, types, self.shifts)

    def fit(self, trials: list[Trial]) -> None:
        evidence, is_option, types, answers = map(torch.cat, zip(*trials, strict=True))
        shifts = torch.zeros_like(self.shifts, requires_grad=True)
        optimizer = torch.optim.LBFGS([shifts], max_iter=_FIT_STEPS, history_size=20, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            scores = self._scores(evidence, types, shifts).masked_fill(~is_option, -torch.inf)
            total = F.cross_entropy(scores, answers) + shifts.square().sum() / (2 * len(answers))
            total.backward()
            return total.detach()

        optimizer.step(loss)
        self.shifts.copy_(shifts.detach())

    def state_by_type(self, earlier: "Blend", types_then: Tensor) -> dict[str, Tensor]:
        return {"shifts": torch.cat([_own_shifts(earlier.shifts, types_then), earlier.shifts[-1:]])}

    def _scores(self, evidence: Tensor, types: Tensor, shifts: Tensor) -> Tensor:
        weights = self.leeway * (shifts[-1] + self.type_leeway * _own_shifts(shifts, types))
        untrained = evidence[..., len(CUES)]
        return untrained + (evidence * weights[:, None]).sum(-1)


def _own_shifts(shifts: Tensor, types: Tensor) -> Tensor:
    """[Q, E]."""
    return shifts.index_select(0, types.clamp(min=0)) * (types != UNSEEN_TYPE)[:, None]
