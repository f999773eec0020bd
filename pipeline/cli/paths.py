"""The paths that a data folder gives a command, where its user names none."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.common.errors import InputError

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder


def or_from_data(
    given: Path | None, option: str, data: "DataFolder | None", find: Callable[["DataFolder"], Path]
) -> Path:
    if given:
        return given
    if data is None:
        raise click.UsageError(f"Give --{option}, or --data (make: DATA=DIR).")
    return find(data)


def cache_path(cache: Path | None, data: "DataFolder | None") -> Path:
    return or_from_data(cache, "cache", data, lambda folder: folder.cache)


def run_path(run: Path | None, data: "DataFolder | None") -> Path:
    return or_from_data(run, "run", data, lambda folder: folder.run)


def finished_run_path(run: Path | None, untrained: bool, data: "DataFolder | None") -> Path | None:
    """None stands for untrained CLIP. That never stands in for a run that a user has only forgotten to train."""
    if untrained and run:
        raise click.UsageError("Give only one of --run and --untrained.")
    if run or untrained or not data:
        return run
    if (data.run / "run.json").exists():
        return data.run
    with suppress(InputError):  # several could be the training file
        if not data.find("train"):
            return None
    raise InputError(f"{data.run}: no run here. `qtgvqa train` (make train) writes one, and --untrained does without.")


def test_path(given: Path | None, data: "DataFolder | None") -> Path | None:
    """For training, which can do without."""
    with suppress(InputError):  # several could be the test file
        return given or (data.find("test") if data else None)
    return None


def split_path(given: Path | None, option: str, data: "DataFolder | None", split: str) -> Path:
    return or_from_data(given, option, data, lambda folder: folder.annotations(split))


def stage_two_paths(given: dict[str, Any], data: "DataFolder | None", split: str) -> dict[str, Any]:
    return {
        "annotations": split_path(given["annotations"], "annotations", data, split),
        "cache": cache_path(given["cache"], data),
    }


def val_path(given: Path | None, data: "DataFolder | None") -> Path | None:
    return given or (data.find("val") if data else None)
