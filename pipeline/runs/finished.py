"""A finished run, opened to answer questions."""

from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.cache.records import source_sha256
from qtgvqa.models import Model
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Manner
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED
from qtgvqa.pipeline.runs.caveats import code_caveats
from qtgvqa.pipeline.runs.checkpoints import load_checkpoint
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.loading import build_model, restore
from qtgvqa.pipeline.runs.manifest import describe_code
from qtgvqa.pipeline.runs.migrations import answers_as_its_one_type


class FinishedRun:
    def __init__(self, path: Path, named_model: str | None = None) -> None:
        self.folder = RunFolder(path)
        self.history = self.folder.read_history()
        self.manifest = self.folder.read_manifest()
        if len(self.history) < self.manifest.epochs:
            raise InputError(
                f"{path}: training has done {len(self.history)} of {self.manifest.epochs} epochs. "
                "The same train command finishes it."
            )
        if not self.folder.best.exists():
            raise InputError(f"{self.folder.best} is missing, and with it the run's weights.")
        # Importing a model runs its code, so a run from elsewhere does not get to choose one.
        name = self.manifest.model_name
        if named_model != name and (named_model or name not in MODELS):
            raise InputError(f"{path} was trained with the model {name}. Confirm that with --model (make: MODEL=).")
        self.config = make_config(self.manifest.config)
        self.manner = Manner(self.manifest.statement_rules, self.config.training.score_blanks)
        self.inference = load_checkpoint(self.folder.inference) if self.folder.inference.exists() else {}
        self.temperature: float | None = self.inference.get("temperature")

    @property
    def caveats(self) -> list[str]:
        caveats = code_caveats(self.manifest.codes, describe_code(self.config))
        if not self.inference:
            caveats.append(
                "Probabilities are not calibrated yet. The run's own train command adds that, without training."
            )
        elif not self.temperature:
            caveats.append("Probabilities are not calibrated, since the run had no validation questions.")
        return caveats

    def served(self, file: Annotations, cache: FeatureCache, skip_missing: bool) -> Annotations:
        """The questions as this run was trained to see them, and as the cache serves them."""
        difference = describe_difference(cache.fingerprint, self.manifest.cache.fingerprint)
        if difference and cache.shards:
            raise InputError(f"{cache.path} holds other features than {self.folder.path} was trained on: {difference}")
        return covered(file.asked_as(self.manner), cache, self.config.reads, skip_missing)

    def type_of_every_question(self, file: Annotations, as_trained_type: bool) -> str:
        """A run on one type has learnt that type's embedding as a constant, which every question then needs.

        `as_trained_type` asks that of an older run too. "" leaves the types as they are.
        """
        is_usual = answers_as_its_one_type(self.manifest)
        if self.manifest.types == [UNTYPED] and (is_usual or file.was_untyped):
            return UNTYPED
        return self.config.training.only_type if is_usual or as_trained_type else ""

    def describe(self) -> dict[str, Any]:
        """What tells its results from those of any other run."""
        return {
            "path": str(self.folder.path),
            "model": self.config.model_name,
            "seed": self.config.training.seed,
            "checkpoint_sha256": source_sha256(self.folder.best),
        }

    def load_model(self, weights: Path | None) -> tuple[Model, int]:
        """With the checkpoint that validation chose, and the number of that epoch."""
        model = build_model(self.config, self.manifest, weights)
        checkpoint = restore(model, self.folder, self.folder.best)
        return model, checkpoint["epoch"]
