"""What the trainer and the evaluator ask of a model. docs/models.md shows how to write one.

Q questions, O options, N question types.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.batch import Batch, TrainingLoss

# From the name of a field of Batch to its values in the training questions: each value once, in chunks.
TrainingFeatures = Callable[[str], Iterable[Tensor]]


def bounded(default: float, low: float, high: float = 1_000_000) -> Any:
    """A numeric setting with its inclusive range."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Setup:
    """What a model may know of its data when it is built."""

    width: int  # of an embedding
    type_counts: Sequence[int]  # training questions of each type
    clip: Any = None  # open_clip's model and its tokenizer, if `needs_text_tower`
    tokenizer: Any = None
    clips: int = 8
    frames_per_clip: int = 16


@dataclass(frozen=True)
class NoSettings:
    pass


class Model(nn.Module):
    Settings: ClassVar[Any] = NoSettings  # a dataclass, whose fields --set can change
    training_defaults: ClassVar[Mapping[str, object]] = {}
    # The optional fields of Batch that it needs. With "clip_means", `frames` has just the mean of each clip.
    # With "moments", it has the means of up to four equal parts of each clip.
    reads: ClassVar[tuple[str, ...]] = ()
    needs_text_tower: ClassVar[bool] = False

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def reads_with(cls, settings: Any) -> tuple[str, ...]:
        """For a model whose settings decide what it reads."""
        return cls.reads

    def prepare(self, features: TrainingFeatures) -> None:
        """Called once, before training. What it works out must be kept in buffers."""

    def score(self, batch: Batch) -> Tensor:
        """[Q, O]; those of blank options may be anything finite."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Scores [Q, O], with -inf for blank options."""
        return batch.masked(self.score(batch))

    def answer_loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """[Q], unweighted: what the history takes as a question's loss."""
        return F.cross_entropy(scores, answers, reduction="none")

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        scores = self(batch)
        return TrainingLoss(self.answer_loss(scores, answers).mean(), {}, scores)

    def end_epoch(self) -> None:
        """Called after each epoch's last step, before validation. What it works out must be kept in buffers."""

    def trained_state(self) -> dict[str, Tensor]:
        """For a checkpoint: without the frozen parameters, which building the model brings back."""
        frozen = {
            name for name, parameter in self.named_parameters(remove_duplicate=False) if not parameter.requires_grad
        }
        return {name: value for name, value in self.state_dict().items() if name not in frozen}

    def load_trained_state(self, state: Mapping[str, Tensor]) -> None:
        if different := state.keys() ^ self.trained_state().keys():
            raise KeyError(min(different))
        self.load_state_dict(state, strict=False)

    def start_from(self, earlier: "Model", types_then: Tensor) -> None:
        """Takes the state of a model that had other types. `types_then` [N] has its number for each of ours."""
        state = earlier.trained_state()
        for prefix, module in self.named_modules():
            if hasattr(module, "state_by_type"):
                retyped = module.state_by_type(earlier.get_submodule(prefix), types_then)
                state |= {f"{prefix}.{name}".lstrip("."): value for name, value in retyped.items()}
        self.load_trained_state(state)
