"""A run's settings: defaults, then presets, then a TOML file, then --set, then their own options."""

import difflib
import importlib
import os
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from qtgvqa.models.base import Model, bounded
from qtgvqa.models.registry import MODELS, model_class
from qtgvqa.models.settings import PRESETS
from qtgvqa.pipeline.errors import InputError


@dataclass(frozen=True)
class TrainingSettings:
    epochs: int = bounded(50, 1, 100_000)
    seed: int = bounded(0, 0, 2**32 - 1)
    batch_size: int = bounded(128, 1)
    learning_rate: float = bounded(1e-4, 0)
    halve_every: int = bounded(10, 1)
    max_gradient_norm: float = bounded(12.0, 1e-6)
    average_over: int = bounded(1, 1)
    late_margin: int = bounded(0, 0)
    val_share: float = bounded(0.1, 0, 0.9)
    val_unit: Literal["auto", "video", "question"] = "auto"
    val_seed: int = bounded(0, 0, 2**32 - 1)
    only_type: str = ""
    score_blanks: bool = False
    precision: Literal["auto", "fp32"] = "auto"


@dataclass(frozen=True)
class Config:
    model_name: str
    model_class: type[Model]
    model: Any  # the model's own settings
    training: TrainingSettings

    @property
    def reads(self) -> tuple[str, ...]:
        return self.model_class.reads_with(self.model)

    def as_flat_dict(self) -> dict[str, Any]:
        """What `make_config` takes, and what a TOML file holds."""
        return {"model": self.model_name} | asdict(self.training) | asdict(self.model)


def make_config(values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Config:
    """`origins` says where a value came from, for the message if it is bad."""

    def refuse(key: str, problem: str) -> InputError:
        return InputError(f"{(origins or {}).get(key, 'settings')}: {problem}")

    model_name = str(values.get("model", "qtg"))
    if model_name not in MODELS:
        if os.curdir not in sys.path:
            sys.path.append(os.curdir)  # last, so that nothing there can stand in for a library
        importlib.invalidate_caches()  # the working folder may have changed
    try:
        model = model_class(model_name)
    except ValueError as error:
        raise refuse("model", str(error)) from error
    groups = model.Settings, TrainingSettings
    if not is_dataclass(model.Settings):
        raise refuse("model", f"the Settings of {model_name} must be a dataclass")
    if shared := {field.name for field in fields(groups[0])} & {"model", *(field.name for field in fields(groups[1]))}:
        raise refuse("model", f"{model_name} cannot have a setting named {min(shared)}, which training uses")
    known = {field.name: (group, field) for group in groups for field in fields(group)}
    chosen: dict[type, dict[str, Any]] = {group: {} for group in groups}
    kinds = {key: kind for group in groups for key, kind in get_type_hints(group).items()}
    for key, (_, field) in known.items():
        # Anything else would not come back from run.json as it went in.
        if field.default is MISSING or not (kinds[key] in (bool, int, float, str) or get_origin(kinds[key]) is Literal):
            raise refuse("model", f"the setting {key} must be a bool, int, float, str or Literal, with a default")
    defaults = {key: field.default for key, (_, field) in known.items()}
    for key, value in {**defaults, **model.training_defaults, **values}.items():
        if key == "model":
            continue
        if key not in known:
            near = difflib.get_close_matches(key.rpartition(".")[2], known, 1)
            raise refuse(
                key, f"there is no setting {key!r} for {model_name}" + (f"; did you mean {near[0]}?" if near else "")
            )
        group, field = known[key]
        try:
            chosen[group][key] = _checked(field, kinds[key], value)
        except ValueError as error:
            raise refuse(key, f"{key} must be {error}, not {value!r}") from error
    try:
        return Config(model_name, model, groups[0](**chosen[groups[0]]), TrainingSettings(**chosen[TrainingSettings]))
    except ValueError as error:
        raise InputError(f"settings: {error}") from error


def resolve_config(
    presets: Sequence[str], file: Path | None, assignments: Sequence[str], options: Mapping[str, object]
) -> Config:
    return make_config(*gather_settings(presets, file, assignments, options))


def gather_settings(
    presets: Sequence[str], file: Path | None, assignments: Sequence[str], options: Mapping[str, object]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and where each came from."""
    layers: list[tuple[str, Mapping[str, object]]] = []
    for name in presets:
        if name not in PRESETS:
            raise InputError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
        layers.append((f"--preset {name}", PRESETS[name]))
    if file:
        try:
            layers.append((str(file), _flattened(tomllib.loads(file.read_text(encoding="utf-8-sig")))))
        except (OSError, ValueError) as error:
            raise InputError(f"{file}: {error}") from error
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE")
        layers.append((f"--set {assignment}", {key.strip(): _Typed(text.strip())}))
    layers += [(f"--{key}", {key: value}) for key, value in options.items() if value is not None]
    return (
        {key: value for _, layer in layers for key, value in layer.items()},
        {key: origin for origin, layer in layers for key in layer},
    )


def _flattened(document: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a TOML table [name] become name.key."""
    tables = {name: value if isinstance(value, dict) else {"": value} for name, value in document.items()}
    return {f"{name}.{key}" if key else name: value for name, table in tables.items() for key, value in table.items()}


class _Typed(str):
    """A value from the command line, whose type follows from its setting."""


def _parse(text: str) -> object:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _checked(field: Field, kind: Any, value: Any) -> object:
    """The value in the field's type; ValueError says what it should have been."""
    if isinstance(value, _Typed):
        value = str(value) if kind is str else _parse(str(value))
    if kind is str:
        if not isinstance(value, str):
            raise ValueError("text")
        return value
    if choices := get_args(kind):
        if value not in choices:
            raise ValueError(f"one of {', '.join(map(str, choices))}")
        return value
    if kind is bool:
        if not isinstance(value, bool):
            raise ValueError("true or false")
        return value
    low, high = field.metadata.get("range", (-(10**18), 10**18))
    is_whole = kind is int
    if type(value) not in ((int,) if is_whole else (int, float)) or not low <= value <= high:
        raise ValueError(f"a {'whole ' * is_whole}number from {low:,} to {high:,}")
    return value if is_whole else float(value)
