"""Starts a new run from the weights of a finished one."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.models import UNSEEN_TYPE, Model
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.manifest import Manifest


def inherited_settings(path: Path, named_model: str | None = None) -> dict[str, Any]:
    """Those of its model. How to train is for the new run to say."""
    earlier = FinishedRun.open(path, named_model)
    return {"model": earlier.config.model_name} | asdict(earlier.config.model)


def open_earlier(path: Path, run: Path, config: Config) -> FinishedRun:
    if path.resolve().is_relative_to(run.resolve()):
        raise InputError(
            f"--init-from {path}: the new run needs a folder of its own. Name one with --run (make: RUN=)."
        )
    earlier = FinishedRun.open(path, config.model_name)
    # Some settings, such as whitening, have gone into the weights, where a new value would change nothing.
    if difference := describe_difference(asdict(earlier.config.model), asdict(config.model)):
        raise InputError(f"--init-from {path}: the model's own settings must stay as they are, but {difference}")
    return earlier


def start_from(earlier: FinishedRun, model: Model, manifest: Manifest, weights: Path | None) -> None:
    """The earlier run's scaling of the features stays too, since its weights depend on that."""
    numbers = {name.casefold(): number for number, name in enumerate(earlier.manifest.types)}
    types_then = [numbers.get(name.casefold(), UNSEEN_TYPE) for name in manifest.types]
    try:
        model.start_from(earlier.load_model(weights)[0], torch.tensor(types_then))
    except RuntimeError as error:
        raise InputError(f"the weights of {earlier.name} do not fit a model with these types ({error})") from error
    new = [name for name, number in zip(manifest.types, types_then, strict=True) if number == UNSEEN_TYPE]
    say(f"Starting from {earlier.name}." + (f" New types: {', '.join(new)}." if new else ""))
