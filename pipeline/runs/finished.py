"""A model that is ready to answer: a finished run, an exported one, or CLIP without training."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.features.digests import source_sha256
from qtgvqa.features.sampling import DEFAULT_SAMPLING
from qtgvqa.models import Model
from qtgvqa.models.registry import BEST_UNTRAINED, MODELS
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED
from qtgvqa.pipeline.runs.caveats import code_caveats
from qtgvqa.pipeline.runs.checkpoints import Checkpoint
from qtgvqa.pipeline.runs.exported import ExportedRun
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.loading import build_model, load_weights
from qtgvqa.pipeline.runs.manifest import File, Manifest, describe_code, describe_untrained
from qtgvqa.pipeline.runs.migrations import answers_as_its_one_type


def open_finished(path: Path) -> RunFolder | ExportedRun:
    if path.is_file():
        return ExportedRun(path)
    folder = RunFolder(path)
    done = len(folder.read_history())
    epochs = folder.read_manifest().epochs
    if done < epochs:
        raise InputError(f"{path}: training has done {done} of {epochs} epochs. The same train command finishes it.")
    if not folder.best.exists():
        raise InputError(f"{folder.best} is missing, and with it the run's weights.")
    return folder


@dataclass(frozen=True)
class FinishedRun:
    name: str  # for messages: its path, if it has one
    manifest: Manifest
    config: Config
    stored: RunFolder | ExportedRun | None = None  # None without training
    history: list[Epoch] = field(default_factory=list)
    inference: Checkpoint = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path, named_model: str | None = None) -> "FinishedRun":
        stored = open_finished(path)
        manifest = stored.read_manifest()
        # Importing a model runs its code, so a run from elsewhere does not get to choose one.
        name = manifest.model_name
        if named_model not in (None, name):
            raise InputError(f"{path} was trained with the model {name}, not with {named_model}.")
        if not named_model and name not in MODELS:
            raise InputError(f"{path} was trained with the model {name}. Confirm that with --model (make: MODEL=).")
        config = make_config(manifest.config)
        return cls(str(path), manifest, config, stored, stored.read_history(), stored.read_inference())

    @classmethod
    def untrained(cls, fingerprint: Fingerprint, named_model: str | None = None) -> "FinishedRun":
        if named_model not in (None, BEST_UNTRAINED):
            raise InputError(f"the model {named_model} needs its run. Name that with --run.")
        config = make_config({"model": BEST_UNTRAINED, "precision": "fp32"})
        return cls("CLIP without training", describe_untrained(config, fingerprint), config)

    @property
    def folder(self) -> RunFolder | None:
        """Only a folder knows the questions that the run used."""
        return self.stored if isinstance(self.stored, RunFolder) else None

    @property
    def is_calibrated(self) -> bool:
        return bool(self.inference.get("temperature"))

    @property
    def temperature(self) -> float:
        return self.inference["temperature"] if self.is_calibrated else 1

    @property
    def clips_to_weigh(self) -> int:
        """0 if the model does not see a video as several clips."""
        clips = int(self.manifest.cache.fingerprint.get("clips", DEFAULT_SAMPLING.clips))
        return 0 if clips < 2 or "tiles" in self.config.reads else clips

    @property
    def caveats(self) -> list[str]:
        if not self.stored:
            return [f"With no run, these answers are from {BEST_UNTRAINED}, which is neither trained nor calibrated."]
        caveats = code_caveats(self.config.model_name, self.manifest.codes, describe_code(self.config))
        if not self.inference:
            caveats.append(
                "Probabilities are not calibrated yet. The run's own train command adds that, without training."
            )
        elif not self.is_calibrated:
            caveats.append("Probabilities are not calibrated, since the run had no validation questions.")
        return caveats

    def require_its_kind_of_features(self, cache: FeatureCache) -> None:
        difference = describe_difference(cache.fingerprint, self.manifest.cache.fingerprint)
        if difference and cache.shards:
            raise InputError(f"{cache.path} holds other features than {self.name} was trained on: {difference}")

    def type_of_every_question(self, as_trained_type: bool = False, was_untyped: bool = False) -> str:
        """A run on one type has learnt that type's embedding as a constant, which every question then needs.

        `as_trained_type` asks that of an older run too, and `was_untyped` is the file's.
        "" leaves the types as they are.
        """
        is_usual = answers_as_its_one_type(self.manifest)
        if self.manifest.types == [UNTYPED] and (is_usual or was_untyped):
            return UNTYPED
        return self.config.training.only_type if is_usual or as_trained_type else ""

    @property
    def weights_file(self) -> File:
        if not self.stored:
            return File(path="", sha256="")
        return File(path=self.name, sha256=source_sha256(self.stored.best))

    def describe(self) -> dict[str, Any]:
        """What tells its results from those of any other run."""
        return {
            "path": self.weights_file.path,
            "model": self.config.model_name,
            "seed": self.config.training.seed,
            "checkpoint_sha256": self.weights_file.sha256,
        }

    def load_model(self, weights: Path | None) -> tuple[Model, int]:
        """With the checkpoint that validation chose, and the number of that epoch."""
        model = build_model(self.config, self.manifest, weights)
        if not self.stored:
            return model, 0
        checkpoint = self.stored.read_best()
        load_weights(model, self.manifest, checkpoint, self.stored.best)
        return model, checkpoint["epoch"]
