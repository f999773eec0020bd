"""One variant with one seed: trained, evaluated, and remembered."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.splits import read_all_splits
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.migrations import TODAY, Age
from qtgvqa.pipeline.runs.results import write_json
from qtgvqa.pipeline.runs.sameness import require_same_input
from qtgvqa.pipeline.studies.failures import last_failure, recording_failure
from qtgvqa.pipeline.train import train

Result = dict[str, Any]  # the content of a run's result file
_RESULT = "result.json"
# A run on one type may also hold a result.json, in which the other types lacked its embedding. That stays, unread.
_ONE_TYPE_RESULT = "result-one-type.json"


@dataclass(frozen=True)
class Inputs:
    train: Path
    test: Path
    cache: Path
    val: Path | None = None
    weights: Path | None = None
    device: str = "auto"
    skip_missing: bool = False
    columns: NamedColumns | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that training and evaluation share."""
        return {
            "device": self.device,
            "weights": self.weights,
            "skip_missing": self.skip_missing,
            "columns": self.columns,
        }

    def read(self) -> tuple[list[Annotations], FeatureCache]:
        """The files are for training, test and, if there is one, validation."""
        cache = FeatureCache(self.cache)
        (training, *validation), test = read_all_splits(self.train, self.val, self.test, cache, self.columns)
        assert test
        return [training, test, *validation], cache


def data_identity(files: Sequence[Annotations], cache: FeatureCache) -> str:
    """Changes with the annotations and their features, but not with whatever else the cache gains."""
    questions = [question for file in files for question in file.questions]
    origins = cache.origins([q.video for q in questions], [q.text for q in questions])
    return _digest([[file.sha256 for file in files], origins])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def study_age(out: Path) -> Age:
    """The runs in one folder stand side by side in its tables, so new ones get the oldest's wording and defaults."""
    folders = (RunFolder(path.parent) for path in out.glob("runs/*/seed-*/run.json"))
    return min((Age.of(folder.read_manifest()) for folder in folders if folder.has_progress), default=TODAY)


class Run:
    def __init__(self, out: Path, variant: str, config: Config, data: str, age: Age) -> None:
        """`data` is the study's `data_identity`."""
        training = config.training
        # Training on all of a type is another run than holding part of it out, so one study folder can hold both.
        is_whole_type = training.only_type and not training.val_share
        self.group = f"{variant}-whole" if is_whole_type else variant  # the folder of its seeds
        self.name = f"{self.group}/seed-{training.seed}"
        self.variant = variant
        self.config = config
        self.folder = RunFolder(out / "runs" / self.name)
        self._age = age
        self._data = data
        self._result = self.folder.path / (_ONE_TYPE_RESULT if training.only_type else _RESULT)

    def require_same_training(self, files: Sequence[Annotations]) -> None:
        require_same_input(self.folder, self.config, files, f"Use another --out, or delete {self.folder.path.parent}.")

    def result(self) -> Result | None:
        """None unless it is from these settings and data, and from the training that the folder now holds."""
        try:
            result = json.loads(self._result.read_bytes())
            is_long_enough = self.folder.read_manifest().epochs == self.config.training.epochs
            return result if is_long_enough and result.get("key") == self._key() else None
        except (FileNotFoundError, InputError, ValueError):
            return None

    def failure(self) -> str:
        if failure := last_failure(self.folder):
            return failure
        if self.config.training.only_type and not self._result.exists() and (self.folder.path / _RESULT).exists():
            return (
                "it was tested with its type embedding on the trained type alone, which is unfair to the other types. "
                "Running the study again tests it properly, without training"
            )
        return "it has not finished on these annotations and features"

    def _key(self) -> str:
        # The settings as they were written, which a later release's new ones do not change.
        return _digest([self.folder.read_settings_as_written(), self._data, self.folder.read_history()])

    def _require_same_data(self, inputs: Inputs) -> None:
        if data_identity(*inputs.read()) != self._data:
            raise WorkFailedError("the annotations or their features changed while the study ran")

    def execute(self, inputs: Inputs) -> Result:
        with recording_failure(self.folder):
            self._require_same_data(inputs)
            best = train(
                inputs.train,
                inputs.cache,
                self.folder.path,
                self.config,
                val=inputs.val,
                test=inputs.test,
                shows_overview=False,
                age=self._age,
                **inputs.options,
            )
            model = self.config.model_name
            evaluation = evaluate(
                inputs.test, inputs.cache, self.folder.path, model=model, as_trained_type=True, **inputs.options
            )
            self._require_same_data(inputs)
        history = [epoch["train"]["per_type"] for epoch in self.folder.read_history()]
        result = {
            "key": self._key(),
            "best_epoch": best["epoch"],
            "code": self.folder.read_manifest().code.model_dump(),
            "training_loss": {name: [epoch[name]["loss"] for epoch in history] for name in history[0]},
            "metrics": evaluation.metrics,
            "untrained_clip": evaluation.untrained,
            "caveats": evaluation.caveats,
            "predictions": evaluation.predictions,
        }
        write_json(self._result, result)
        return result
