"""A finished run, opened to answer questions."""

from pathlib import Path
from typing import Any

from qtgvqa.cache.records import source_sha256
from qtgvqa.models import Model
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.training.building import build_model
from qtgvqa.pipeline.training.coverage import as_the_run_asks
from qtgvqa.pipeline.training.provenance import code_caveats, code_version
from qtgvqa.pipeline.training.run_folder import RunFolder, load_checkpoint


class FinishedRun:
    def __init__(self, path: Path, named_model: str | None = None) -> None:
        self.folder = RunFolder(path)
        self.history, self.manifest = self.folder.read_history(), self.folder.read_manifest()
        settings = self.manifest["config"]
        if len(self.history) < settings["epochs"]:
            raise InputError(
                f"{path}: training has done {len(self.history)} of {settings['epochs']} epochs. "
                "The same train command finishes it."
            )
        if not self.folder.best.exists():
            raise InputError(f"{self.folder.best} is missing, and with it the run's weights.")
        # Importing a model runs its code, so a run from elsewhere does not get to choose one.
        if named_model != (name := settings["model"]) and (named_model or name not in MODELS):
            raise InputError(f"{path} was trained with the model {name}. Confirm that with --model (make: MODEL=).")
        self.config = make_config(settings)
        self.inference = load_checkpoint(self.folder.inference) if self.folder.inference.exists() else {}
        self.temperature: float | None = self.inference.get("temperature")

    @property
    def caveats(self) -> list[str]:
        caveats = code_caveats(self.manifest, code_version(self.config))
        if not self.inference:
            caveats.append(
                "Probabilities are not calibrated yet. The run's own train command adds that, without training."
            )
        elif not self.temperature:
            caveats.append("Probabilities are not calibrated, since the run had no validation questions.")
        return caveats

    def asking(self, annotations: Annotations) -> Annotations:
        """The questions as this run was trained to see them."""
        return as_the_run_asks(annotations, self.manifest["statement_rules"], self.config.training.score_blanks)

    def describe(self) -> dict[str, Any]:
        """What tells its results from those of any other run."""
        return {
            "path": str(self.folder.path),
            "model": self.config.model_name,
            "seed": self.config.training.seed,
            "checkpoint_sha256": source_sha256(self.folder.best),
        }

    def load_model(self, weights: Path | None) -> Model:
        """With the checkpoint that validation chose."""
        model = build_model(self.config, self.manifest, weights)
        self.folder.restore(model, load_checkpoint(self.folder.best), self.folder.best)
        return model
