"""What every model takes and gives.

V videos, T frames, Q questions, O options, D embedding width, N question types.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from qtgvqa.models.transfer import to_device

UNSEEN_TYPE = -1
_NOT_READ = torch.empty(0)
_TENSORS_BY_QUESTION = ("video_of", "questions", "statements", "is_option", "types", "options", "joined")


class Wording(NamedTuple):
    """One question as text, with "" for a blank option."""

    question: str
    options: Sequence[str]
    statements: Sequence[str]  # also "" for an option that is not on offer
    keeps_options_whole: bool = True  # False in older runs, which cut a long sentence at its end


@dataclass(frozen=True)
class Batch:
    """Holds no answers, so scoring cannot use them."""

    frames: Tensor  # [V, clips, frames a clip, D]; each video once, however many questions it has
    frame_indices: Tensor  # [V, clips, frames a clip]; equal where overlapping clips show the same frame
    video_of: Tensor  # [Q], each question's row in `frames`
    questions: Tensor  # [Q, D]
    statements: Tensor  # [Q, O, D]
    is_option: Tensor  # [Q, O], False where blank
    types: Tensor  # [Q], 0 to N - 1, or UNSEEN_TYPE
    wordings: Sequence[Wording] = ()  # [Q]
    footage: Sequence[int] = ()  # [Q], a number that a video's segments, copies and group share throughout a run

    # Only for a model that names them in `reads`
    options: Tensor = _NOT_READ  # [Q, O, D], each option on its own
    joined: Tensor = _NOT_READ  # [Q, O, D], the question followed by the option
    tiles: Tensor = _NOT_READ  # [V, 50, D], the tokens of one picture tiled from 16 frames

    def subset(self, rows: list[int]) -> "Batch":
        """Some of the questions, with all of the videos."""
        index = to_device(rows, self.types.device)
        tensors = {name: getattr(self, name) for name in _TENSORS_BY_QUESTION}
        chosen = {name: values.index_select(0, index) for name, values in tensors.items() if len(values)}
        wordings = [self.wordings[row] for row in rows]
        footage = [self.footage[row] for row in rows]
        return replace(self, wordings=wordings, footage=footage, **chosen)

    def without_clip(self, clip: int) -> "Batch":
        """The mean of the other clips stands in for it, so that each video still looks like itself."""
        frames = self.frames.clone()
        frames[:, clip] = (frames.sum(1) - frames[:, clip]) / (frames.shape[1] - 1)
        return replace(self, frames=frames)

    def mean_option(self, values: Tensor) -> Tensor:
        """[Q, O, D] to [Q, 1, D], without the blank options."""
        counts = self.is_option[..., None]
        return (values * counts).sum(1, keepdim=True) / counts.sum(1, keepdim=True)

    def masked(self, scores: Tensor) -> Tensor:
        """[Q, O] in float32, with -inf for blank options."""
        return scores.float().masked_fill(~self.is_option, -torch.inf)


@dataclass(frozen=True)
class TrainingLoss:
    total: Tensor  # []
    terms: dict[str, Tensor]  # [] each, for the log
    scores: Tensor  # [Q, O]
