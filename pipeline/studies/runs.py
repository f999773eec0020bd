"""One variant with one seed: trained, evaluated, and remembered."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.train import train
from qtgvqa.pipeline.training.resuming import require_same_settings
from qtgvqa.pipeline.training.run_folder import RunFolder, write_json

Result = dict[str, Any]  # the content of result.json


@dataclass(frozen=True)
class Inputs:
    train: Path
    test: Path
    cache: Path
    val: Path | None = None
    weights: Path | None = None
    device: str = "auto"
    skip_missing: bool = False


class Run:
    def __init__(self, out: Path, variant: str, config: Config, data_identity: object) -> None:
        self.name = f"{variant}/seed-{config.training.seed}"
        self.config, self.folder = config, RunFolder(out / "runs" / self.name)
        self._result, self._failure = self.folder.path / "result.json", self.folder.path / "failure.txt"
        self._key = hashlib.sha256(json.dumps([config.as_flat_dict(), data_identity]).encode()).hexdigest()

    def require_same_settings(self) -> None:
        require_same_settings(self.folder, self.config, f"Use another --out, or delete {self.folder.path.parent}.")

    def result(self) -> Result | None:
        """None unless it is from these settings, annotations and shards."""
        try:
            result = json.loads(self._result.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return result if result.get("key") == self._key else None

    def failure(self) -> str:
        return self._failure.read_text(errors="replace") if self._failure.exists() else "it has not finished"

    def execute(self, inputs: Inputs) -> Result:
        """A failure is left in the run's folder too, for a report that another job writes."""
        shared: dict[str, Any] = {
            "device": inputs.device,
            "weights": inputs.weights,
            "skip_missing": inputs.skip_missing,
        }
        self._failure.unlink(missing_ok=True)
        try:
            best = train(
                inputs.train,
                inputs.cache,
                self.folder.path,
                self.config,
                val=inputs.val,
                shows_overview=False,
                **shared,
            )
            evaluation = evaluate(inputs.test, inputs.cache, self.folder.path, model=self.config.model_name, **shared)
        except Exception as error:
            self.folder.path.mkdir(parents=True, exist_ok=True)
            write_atomically(self._failure, (str(error) or repr(error)).encode(errors="replace"))
            raise
        history = [epoch["train"]["per_type"] for epoch in self.folder.read_history()]
        result = {
            "key": self._key,
            "best_epoch": best["epoch"],
            "metrics": evaluation.metrics,
            "caveats": evaluation.caveats,
            "code": self.folder.read_manifest()["code"],
            "training_loss": {name: [epoch[name]["loss"] for epoch in history] for name in history[0]},
            "predictions": evaluation.predictions,
        }
        write_json(self._result, result)
        return result
