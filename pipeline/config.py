"""A run's settings: defaults, then presets, then a TOML file, then --set, then their own options."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import Field, asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from qtgvqa.models.registry import MODELS
from qtgvqa.models.settings import PRESETS, QTGSettings, bounded
from qtgvqa.pipeline.errors import InputError


@dataclass(frozen=True)
class TrainingSettings:
    epochs: int = bounded(50, 1, 100_000)
    seed: int = bounded(0, 0, 2**32 - 1)
    batch_size: int = bounded(128, 1)
    learning_rate: float = bounded(1e-4, 0)
    halve_every: int = bounded(10, 1)
    max_gradient_norm: float = bounded(12.0, 1e-6)
    val_share: float = bounded(0.1, 0, 0.9)
    val_unit: Literal["auto", "video", "question"] = "auto"
    val_seed: int = bounded(0, 0, 2**32 - 1)
    precision: Literal["auto", "fp32"] = "auto"


@dataclass(frozen=True)
class Config:
    model_name: str
    model: QTGSettings
    training: TrainingSettings

    def as_flat_dict(self) -> dict[str, Any]:
        """What `make_config` takes, and what a TOML file holds."""
        return {"model": self.model_name} | asdict(self.training) | asdict(self.model)


def make_config(values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Config:
    """`origins` says where a value came from, for the message if it is bad."""

    def refuse(key: str, problem: str) -> InputError:
        return InputError(f"{(origins or {}).get(key, 'settings')}: {problem}")

    model_name = str(values.get("model", "qtg"))
    if model_name not in MODELS:
        raise refuse("model", f"there is no model {model_name!r}; choose from {', '.join(MODELS)}")
    groups = MODELS[model_name][1], TrainingSettings
    known = {field.name: (group, field) for group in groups for field in fields(group)}
    chosen: dict[type, dict[str, Any]] = {group: {} for group in groups}
    for key, value in values.items():
        if key == "model":
            continue
        if key not in known:
            near = difflib.get_close_matches(key.rpartition(".")[2], known, 1)
            raise refuse(key, f"there is no setting {key!r}" + (f"; did you mean {near[0]}?" if near else ""))
        group, field = known[key]
        try:
            chosen[group][key] = _checked(field, value)
        except ValueError as error:
            raise refuse(key, f"{key} must be {error}, not {value!r}") from error
    try:
        return Config(model_name, groups[0](**chosen[groups[0]]), TrainingSettings(**chosen[TrainingSettings]))
    except ValueError as error:
        raise InputError(f"settings: {error}") from error


def resolve_config(
    presets: Sequence[str], file: Path | None, assignments: Sequence[str], options: Mapping[str, object]
) -> Config:
    layers: list[tuple[str, Mapping[str, object]]] = []
    for name in presets:
        if name not in PRESETS:
            raise InputError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
        layers.append((f"--preset {name}", PRESETS[name]))
    if file:
        try:
            layers.append((str(file), tomllib.loads(file.read_text(encoding="utf-8-sig"))))
        except (OSError, ValueError) as error:
            raise InputError(f"{file}: {error}") from error
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE")
        layers.append((f"--set {assignment}", {key.strip(): _parse(text.strip())}))
    layers += [(f"--{key}", {key: value}) for key, value in options.items() if value is not None]
    return make_config(
        {key: value for _, layer in layers for key, value in layer.items()},
        {key: origin for origin, layer in layers for key in layer},
    )


def _parse(text: str) -> object:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _checked(field: Field, value: Any) -> object:
    """The value in the field's type; ValueError says what it should have been."""
    if choices := get_args(field.type):
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value
    if field.type is bool:
        if not isinstance(value, bool):
            raise ValueError("true or false")
        return value
    low, high = field.metadata["range"]
    is_whole = field.type is int
    if type(value) not in ((int,) if is_whole else (int, float)) or not low <= value <= high:
        raise ValueError(f"a {'whole ' * is_whole}number from {low:,} to {high:,}")
    return value if is_whole else float(value)
