"""Builds the model that a run's manifest describes."""

from pathlib import Path
from typing import Any

import torch

from qtgvqa.models import Model, Setup
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.training.data import QuestionSet


def build_model(config: Config, manifest: dict[str, Any], weights: Path | None = None) -> Model:
    """With the seed's initial weights."""
    fingerprint = manifest["cache"]["fingerprint"]
    tower: tuple[Any, ...] = ()
    if config.model_class.needs_text_tower:
        from qtgvqa.pipeline.training.text_tower import load_text_tower

        tower = load_text_tower(fingerprint, weights)
    counts = [manifest["type_counts"]["train"][name] for name in manifest["types"]]
    shape = {key: fingerprint[key] for key in ("clips", "frames_per_clip") if key in fingerprint}
    setup = Setup(manifest["width"], counts, *tower, **shape)
    torch.manual_seed(config.training.seed)
    try:
        return config.model_class(config.model, setup)
    except ValueError as error:
        raise InputError(f"settings: {error}") from error


@torch.no_grad()
def require_restorable(prepared: Model, fresh: Model, questions: QuestionSet) -> None:
    """State that a checkpoint lacks would serve in validation, and be gone in evaluation."""
    fresh.to(questions.device).load_trained_state(prepared.trained_state())
    _, batch = next(questions.batches(32))
    scores, restored = (model.eval()(batch) for model in (prepared, fresh))
    if not torch.allclose(scores, restored, 1e-4, 1e-5, equal_nan=True):
        raise InputError(
            f"{type(prepared).__name__} gives other scores after saving and loading. "
            "Keep what `prepare` works out in buffers (torch.nn.Buffer), and draw nothing at random in eval mode."
        )
