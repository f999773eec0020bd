"""What every model takes and gives.

V videos, T frames, Q questions, O options, D embedding width, N question types.
"""

from dataclasses import dataclass

from torch import Tensor

UNSEEN_TYPE = -1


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


@dataclass(frozen=True)
class TrainingLoss:
    total: Tensor  # []
    terms: dict[str, Tensor]  # [] each, for the log
    scores: Tensor  # [Q, O]
