"""Runs of earlier formats in today's terms. Their files stay as they are."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from qtgvqa.pipeline.config import Config, make_config

_FIRST_RULES_OF_FORMAT_3 = 3
# The settings that came with format 3, with the values that describe the runs before it.
_SETTINGS_BEFORE_FORMAT_3: dict[str, dict[str, object]] = {
    "qtg": {"starts_from_clip": False, "whitening": 0.0},
    "qtg-plus": {"alignment": False, "moments": False, "learners": 1, "motion": False},
}
_RENAMED_SINCE_FORMAT_1 = {
    "type_embedding.weight": "guidance.embedding.weight",
    "awmtl.weights": "guidance.awmtl.weights",
    "type_loss_weights": "guidance.type_loss_weights",
}


def migrated_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    earlier = _SETTINGS_BEFORE_FORMAT_3.get(stored["model"], {})
    return {**stored, **{key: value for key, value in earlier.items() if key not in stored}}


def with_defaults_of_its_time(config: Config, rules: int) -> Config:
    """The command that began an older run, or study, still means that run. Its statement rules tell its age."""
    earlier = _SETTINGS_BEFORE_FORMAT_3.get(config.model_name)
    if not earlier or rules >= _FIRST_RULES_OF_FORMAT_3:
        return config
    values = config.as_flat_dict()
    defaults = make_config({"model": config.model_name}).as_flat_dict()
    if any(values[key] != defaults[key] for key in earlier):  # then it is no older command
        return config
    return make_config(values | earlier)


def migrated_state(model_name: str, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    if model_name == "qtg":
        return {_RENAMED_SINCE_FORMAT_1.get(name, name): value for name, value in state.items()}
    if model_name == "qtg-plus" and "prior.weight" in state:  # the whole model was one learner
        return {f"learners.0.{name}": value for name, value in state.items()}
    return state
