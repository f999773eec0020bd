"""Runs of earlier formats in today's terms. Their files stay as they are."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

from torch import Tensor

from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.config import Config, make_config


class Age(NamedTuple):
    """When a run began. The older sorts first. Its format cannot tell, since resuming updates that."""

    rules: int  # of its statements
    release: tuple[int, ...]  # major and minor


def age_of(manifest: Mapping[str, Any]) -> Age:
    return Age(manifest["statement_rules"], _release(manifest["code"]["qtgvqa"]))


def _release(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.split(".")[:2]))


TODAY = Age(RULES_VERSION, _release(version("qtgvqa")))

# The settings that came at each age, with the values that describe the runs before it.
_SETTINGS_BEFORE: dict[Age, dict[str, dict[str, object]]] = {
    Age(rules=3, release=(0, 0)): {
        "qtg": {"starts_from_clip": False, "whitening": 0.0},
        "qtg-plus": {"alignment": False, "moments": False, "learners": 1, "motion": False},
    },
    Age(rules=3, release=(0, 4)): {"qtg": {"splits_tasks": False}},
}
_RENAMED_SINCE_FORMAT_1 = {
    "type_embedding.weight": "guidance.embedding.weight",
    "awmtl.weights": "guidance.awmtl.weights",
    "type_loss_weights": "guidance.type_loss_weights",
}


def migrated_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    for by_model in _SETTINGS_BEFORE.values():
        for key, value in by_model.get(stored["model"], {}).items():
            settings.setdefault(key, value)
    return settings


def with_defaults_of_its_time(config: Config, age: Age) -> Config:
    """The command that began an older run, or study, still means that run."""
    for change, by_model in _SETTINGS_BEFORE.items():
        earlier = by_model.get(config.model_name)
        if earlier and age < change:
            values = config.as_flat_dict()
            defaults = make_config({"model": config.model_name}).as_flat_dict()
            if all(values[key] == defaults[key] for key in earlier):  # or else it is no older command
                config = make_config(values | earlier)
    return config


def migrated_state(model_name: str, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    if model_name == "qtg":
        return {_RENAMED_SINCE_FORMAT_1.get(name, name): value for name, value in state.items()}
    if model_name == "qtg-plus" and "prior.weight" in state:  # the whole model was one learner
        return {f"learners.0.{name}": value for name, value in state.items()}
    return state
