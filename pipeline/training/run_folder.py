"""A run on disk: its manifest and its checkpoints. docs/runs.md describes the files."""

import io
import json
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache.atomic import unfinished_files, write_atomically
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.models import Model
from qtgvqa.pipeline.datasets.submissions import SUBMISSION_FILES
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.predictions import PREDICTIONS_FILE
from qtgvqa.pipeline.results import ResultFiles
from qtgvqa.pipeline.training.locking import locked
from qtgvqa.pipeline.training.migrations import migrated_settings, migrated_state

FORMAT_VERSION = 3
METRICS, REPORT = "metrics.json", "report.html"
CALIBRATION, PROBABILITIES = "calibration.json", "probabilities.csv"
EVALUATION = "evaluation.json"
_RESULTS = (PREDICTIONS_FILE, PROBABILITIES, *SUBMISSION_FILES, METRICS, CALIBRATION, REPORT)

Checkpoint = dict[str, Any]
Epoch = dict[str, Any]  # a line of the history


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path, self.inputs = path / "run.json", path / "inputs.json"
        self.best, self.last, self.inference = path / "best.pt", path / "last.pt", path / "inference.pt"
        self.history, self.tensorboard = path / "history.jsonl", path / "tensorboard"

    def locked(self, wait_seconds: float = 0) -> AbstractContextManager[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        return locked(self.path, wait_seconds)

    def remove_unfinished_files(self) -> None:
        """Those of a job that was killed in a write. Only for the holder of the lock."""
        for path in unfinished_files(self.path):
            path.unlink()

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest_path.exists():
            raise InputError(f"{self.path}: no run here. `qtgvqa train` (make train) writes one.")
        manifest = _read_json(self.manifest_path, "statement_rules")
        if manifest["format_version"] > FORMAT_VERSION or manifest["statement_rules"] > RULES_VERSION:
            raise InputError(f"{self.manifest_path}: written by a newer qtgvqa than this one. Upgrade to read it.")
        return manifest | {"config": migrated_settings(manifest["config"])}

    def read_stored_settings(self) -> dict[str, Any]:
        return _read_json(self.manifest_path, "config")["config"]

    @property
    def has_progress(self) -> bool:
        """Even without its checkpoints, a run still has figures that belong to it."""
        if not self.manifest_path.exists():
            return False
        has_epochs = self.history.exists() and self.history.stat().st_size > 0
        return has_epochs or self.best.exists() or self.last.exists() or bool(self.results.existing())

    @property
    def is_finished(self) -> bool:
        """The history is written after the checkpoints. `last.pt` serves only to resume."""
        if not (self.manifest_path.exists() and self.best.exists()):
            return False
        epochs = self.read_manifest()["config"]["epochs"]
        try:
            return len(self.read_history()) == epochs
        except InputError:  # resuming mends it
            return False

    @property
    def results(self) -> ResultFiles:
        """Those of `eval`, which may also write into a folder that holds no run."""
        return ResultFiles(self.path, EVALUATION, _RESULTS if self.manifest_path.exists() else ())

    def read_inputs(self) -> dict[str, Any]:
        return _read_json(self.inputs, "videos")

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        write_json(self.manifest_path, manifest | {"format_version": FORMAT_VERSION})

    def restore(self, model: Model, checkpoint: Checkpoint, path: Path) -> None:
        try:
            model.load_trained_state(migrated_state(self.read_stored_settings()["model"], checkpoint["model"]))
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{path}: not a checkpoint of the model in {self.manifest_path} ({error})") from error

    def read_history(self) -> list[Epoch]:
        try:
            return [json.loads(line) for line in self.history.read_bytes().splitlines()]
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise InputError(f"{self.history}: damaged ({error}). The same train command rewrites it.") from error

    def existing_files(self) -> list[Path]:
        """Those that training writes. The manifest comes last, so that a half-cleared run is still recognised."""
        files = self.inference, self.last, self.best, self.history, self.tensorboard, self.inputs, self.manifest_path
        return [file for file in files if file.exists()]

    def foreign_files(self) -> list[Path]:
        """In a folder without a run, the files that one would take for its own."""
        if self.manifest_path.exists():
            return []
        results = [self.path / name for name in (EVALUATION, *_RESULTS)]
        return [*self.existing_files(), *filter(Path.exists, results)]

    def clear(self) -> None:
        """Only a folder that holds a run is cleared: in any other, files with these names are not ours."""
        if not self.manifest_path.exists():
            return
        self.read_manifest()
        self.results.set_aside()
        for file in self.existing_files():
            shutil.rmtree(file) if file.is_dir() else file.unlink()


def _read_json(path: Path, expected_key: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        content[expected_key]
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: missing, damaged, or not written by qtgvqa ({error})") from error
    return content


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json_bytes(value))


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    write_atomically(path, buffer.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        # torch.load does not check the archive's checksums, and would take a flipped bit for a weight.
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise ValueError(f"{member} fails its checksum")
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{path}: cannot load this checkpoint ({str(error).partition(chr(10))[0]})") from error


def best_epoch(epochs: Sequence[Epoch], late_margin: int = 0) -> Epoch:
    """The highest validation Avg-acc, and among equals the lowest loss; without validation, the last.

    With a margin, it is the latest epoch that has at most so many right answers fewer than that one.
    """
    if not epochs[-1]["val"]:
        return epochs[-1]
    best = max(epochs, key=lambda epoch: (epoch["val"]["avg_acc"], -epoch["val"]["loss"]))
    if not late_margin:
        return best
    questions = sum(row["count"] for row in best["val"]["per_type"].values())
    lowest = best["val"]["avg_acc"] - 100 * (late_margin + 0.5) / questions
    return next(epoch for epoch in reversed(epochs) if epoch["val"]["avg_acc"] > lowest)
