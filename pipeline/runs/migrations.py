"""Runs of earlier releases in today's terms. Their files stay as they are."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

from torch import Tensor

from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.runs.manifest import FORMAT_VERSION, Manifest


class Age(NamedTuple):
    """When a run began. The older sorts first. Its format cannot tell, since resuming updates that."""

    rules: int  # of its statements
    release: tuple[int, ...]  # major and minor

    @classmethod
    def of(cls, manifest: Manifest) -> "Age":
        return cls(manifest.statement_rules, _release(manifest.code.qtgvqa))


def _release(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.split(".")[:2]))


TODAY = Age(RULES_VERSION, _release(version("qtgvqa")))


class _Change(NamedTuple):
    came_after: Callable[[Age], bool]
    settings_before: dict[str, dict[str, object]]  # by model: the new settings, as they describe the earlier runs


_CHANGES = (
    _Change(
        lambda age: age.rules < 3,
        {
            "qtg": {"starts_from_clip": False, "whitening": 0.0},
            "qtg-plus": {"alignment": False, "moments": False, "learners": 1, "motion": False},
        },
    ),
    _Change(lambda age: age.release < (0, 4), {"qtg": {"splits_tasks": False}}),
)
_ADDED_SINCE_FORMAT_1 = {"skipped": 0, "slurm_job": None}
_RENAMED_SINCE_FORMAT_1 = {
    "type_embedding.weight": "guidance.embedding.weight",
    "awmtl.weights": "guidance.awmtl.weights",
    "type_loss_weights": "guidance.type_loss_weights",
}


def is_from_a_later_release(stored: Mapping[str, Any]) -> bool:
    return stored["format_version"] > FORMAT_VERSION or stored["statement_rules"] > RULES_VERSION


def migrated_manifest(stored: dict[str, Any]) -> Manifest:
    manifest = Manifest.model_validate(_ADDED_SINCE_FORMAT_1 | stored)
    for change in _CHANGES:
        for key, value in change.settings_before.get(manifest.model_name, {}).items():
            manifest.config.setdefault(key, value)
    return manifest


def migrated_state(model_name: str, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    if model_name == "qtg":
        return {_RENAMED_SINCE_FORMAT_1.get(name, name): value for name, value in state.items()}
    if model_name == "qtg-plus" and "prior.weight" in state:  # the whole model was one learner
        return {f"learners.0.{name}": value for name, value in state.items()}
    return state


def with_defaults_of_its_time(config: Config, age: Age, given: Collection[str] = ()) -> Config:
    """The command that began an older run, or study, still means that run. `given` names settings that it has set."""
    for change in _CHANGES:
        earlier = change.settings_before.get(config.model_name)
        if earlier and change.came_after(age) and earlier.keys().isdisjoint(given):
            values = config.as_flat_dict()
            defaults = make_config({"model": config.model_name}).as_flat_dict()
            if all(values[key] == defaults[key] for key in earlier):  # or else it is no older command
                config = make_config(values | earlier)
    return config


def as_read_in_its_time(file: Annotations, age: Age) -> Annotations:
    """Earlier releases passed over a column of groups, and their runs go on without it."""
    if age.release >= (0, 5):
        return file
    return replace(file, questions=[replace(question, group="") for question in file.questions])


def answers_as_its_one_type(manifest: Manifest) -> bool:
    """Runs from before version 0.3 go on giving each question its own type, unless 0.3 or 0.4 has resumed them."""
    first, *later = (_release(code.qtgvqa) for code in manifest.codes)
    return first >= (0, 3) or any(release in ((0, 3), (0, 4)) for release in later)
