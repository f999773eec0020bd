"""From questions and a cache to tensors."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtgvqa.pipeline.batches.dataset import QuestionDataset

__all__ = ["QuestionDataset"]


def __getattr__(name: str) -> Any:
    """Late, so that checking a cache does not load torch."""
    if name not in __all__:
        raise AttributeError(name)
    from qtgvqa.pipeline.batches.dataset import QuestionDataset

    return QuestionDataset
