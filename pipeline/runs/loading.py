"""The model that a run's manifest describes, with its initial weights or with those of a checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from qtgvqa.models import Model, Setup
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.recipe import recipe_of
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.runs.checkpoints import Checkpoint, load_checkpoint
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.manifest import Manifest
from qtgvqa.pipeline.runs.migrations import migrated_state


def build_model(config: Config, manifest: Manifest, weights: Path | None = None) -> Model:
    """With the seed's initial weights."""
    fingerprint = manifest.cache.fingerprint
    counts = [manifest.type_counts.train[name] for name in manifest.types]
    shape: dict[str, Any] = {key: fingerprint[key] for key in ("clips", "frames_per_clip") if key in fingerprint}
    setup = Setup(manifest.width, counts, **shape)
    if config.model_class.needs_text_tower:
        # It must be the twin of the image tower that made the cache.
        clip, tokenizer = recipe_of(fingerprint, weights).backbone.load_for_tuning()
        setup = replace(setup, clip=clip, tokenizer=tokenizer)
    torch.manual_seed(config.training.seed)
    try:
        return config.model_class(config.model, setup)
    except ValueError as error:
        raise InputError(f"settings: {error}") from error


def restore(model: Model, folder: RunFolder, path: Path) -> Checkpoint:
    """Gives the model the weights in one of the folder's checkpoints, and returns all of that."""
    checkpoint = load_checkpoint(path)
    load_weights(model, folder.read_manifest(), checkpoint, path)
    return checkpoint


def load_weights(model: Model, manifest: Manifest, checkpoint: Checkpoint, path: Path) -> None:
    try:
        model.load_trained_state(migrated_state(manifest.model_name, checkpoint["model"]))
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path}: not a checkpoint of the run's model, {manifest.model_name} ({error})") from error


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
