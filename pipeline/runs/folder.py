"""The files of a run. docs/runs.md describes them."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from qtgvqa.cache.atomic import unfinished_files
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.predictions import PREDICTIONS_FILE
from qtgvqa.pipeline.datasets.split_record import SPLIT_FILE
from qtgvqa.pipeline.datasets.submissions import SUBMISSION_FILES
from qtgvqa.pipeline.runs.checkpoints import Checkpoint, load_checkpoint
from qtgvqa.pipeline.runs.locking import locked
from qtgvqa.pipeline.runs.manifest import FORMAT_VERSION, Manifest, QuestionsUsed
from qtgvqa.pipeline.runs.migrations import is_from_a_later_release, migrated_manifest
from qtgvqa.pipeline.runs.results import EVALUATION, ResultFiles, write_json

METRICS = "metrics.json"
REPORT = "report.html"
CALIBRATION = "calibration.json"
PROBABILITIES = "probabilities.csv"
_RESULTS = (PREDICTIONS_FILE, PROBABILITIES, *SUBMISSION_FILES, METRICS, CALIBRATION, REPORT)

Epoch = dict[str, Any]  # a line of the history


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / "run.json"
        self.inputs = path / "inputs.json"
        self.best = path / "best.pt"
        self.last = path / "last.pt"
        self.inference = path / "inference.pt"
        self.history = path / "history.jsonl"
        self.tensorboard = path / "tensorboard"
        self.split = path / SPLIT_FILE

    def locked(self, wait_seconds: float = 0) -> AbstractContextManager[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        return locked(self.path, wait_seconds)

    def read_manifest(self) -> Manifest:
        if not self.manifest_path.exists():
            raise InputError(f"{self.path}: no run here. `qtgvqa train` (make train) writes one.")
        with _reading(self.manifest_path) as stored:
            if is_from_a_later_release(stored):
                raise InputError(f"{self.manifest_path}: written by a newer qtgvqa than this one. Upgrade to read it.")
            return migrated_manifest(stored)

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest_path, manifest.model_dump() | {"format_version": FORMAT_VERSION})

    def read_settings_as_written(self) -> dict[str, Any]:
        """Without those that later releases have added."""
        with _reading(self.manifest_path) as stored:
            return stored["config"]

    def read_inputs(self) -> QuestionsUsed:
        with _reading(self.inputs) as stored:
            return QuestionsUsed.model_validate(stored)

    def read_video_marks(self) -> set[str]:
        return self.read_inputs().video_marks

    def write_inputs(self, used: QuestionsUsed) -> None:
        write_json(self.inputs, used.model_dump())

    @property
    def has_progress(self) -> bool:
        """Even without its checkpoints, a run still has figures that belong to it."""
        if not self.manifest_path.exists():
            return False
        has_epochs = self.history.exists() and self.history.stat().st_size > 0
        return has_epochs or self.best.exists() or self.last.exists() or bool(self.results.existing())

    def has_finished(self, epochs: int) -> bool:
        """The history is written after the checkpoints. `last.pt` serves only to go on."""
        if not (self.manifest_path.exists() and self.best.exists()):
            return False
        try:
            return len(self.read_history()) == epochs
        except InputError:  # resuming mends it
            return False

    @property
    def results(self) -> ResultFiles:
        """Those of `eval`, which may also write into a folder that holds no run."""
        return ResultFiles(self.path, EVALUATION, _RESULTS if self.manifest_path.exists() else ())

    def read_best(self) -> Checkpoint:
        return load_checkpoint(self.best)

    def read_inference(self) -> Checkpoint:
        return load_checkpoint(self.inference) if self.inference.exists() else {}

    def read_history(self) -> list[Epoch]:
        try:
            return [json.loads(line) for line in self.history.read_bytes().splitlines()]
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise InputError(f"{self.history}: damaged ({error}). The same train command rewrites it.") from error

    def remove_unfinished_files(self) -> None:
        """Those of a job that was killed in a write. Only for the holder of the lock."""
        for path in unfinished_files(self.path):
            path.unlink()

    def delete_run_once(self) -> None:
        """Slurm repeats a requeued job's whole call, which must not delete its own progress, or a later job's."""
        job = os.environ.get("SLURM_JOB_ID")
        mark = self.path / f".cleared-by-job-{job}"
        if not ("SLURM_RESTART_COUNT" in os.environ and mark.exists()):
            self._clear()
        if job:
            mark.touch()

    def begin(self, manifest: Manifest) -> None:
        if not self.manifest_path.exists():
            results = [self.path / name for name in (EVALUATION, *_RESULTS)]
            if taken := [file.name for file in (*self._training_files, *results) if file.exists()]:
                raise InputError(
                    f"{self.path} holds no run, but files that one would replace:{listing(taken)}\nUse another folder."
                )
        self.inference.unlink(missing_ok=True)
        self.write_manifest(manifest)

    def reopen(self) -> None:
        """For more epochs. What was fitted to the run's best epoch, or measured with it, no longer holds."""
        self.results.set_aside()
        self.inference.unlink(missing_ok=True)

    @property
    def _training_files(self) -> list[Path]:
        """The manifest comes last, so that a half-cleared run is still recognised."""
        checkpoints = [self.inference, self.last, self.best]
        return [*checkpoints, self.history, self.tensorboard, self.split, self.inputs, self.manifest_path]

    def _clear(self) -> None:
        """Only a folder that holds a run is cleared: in any other, files with these names are not ours."""
        if not self.manifest_path.exists():
            return
        self.read_manifest()
        self.results.set_aside()
        for file in self._training_files:
            if file.is_dir():
                shutil.rmtree(file)
            else:
                file.unlink(missing_ok=True)


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """A JSON file's content. Whatever shows it to be other than expected becomes an InputError."""
    try:
        yield json.loads(path.read_bytes())
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: missing, damaged, or not written by qtgvqa ({error})") from error
