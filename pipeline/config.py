"""A run's settings, each with its default and checked against its type and range."""

import difflib
import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, Field, asdict, dataclass, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import pydantic

from qtgvqa.models.base import Model, bounded
from qtgvqa.models.registry import MODELS, model_class
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.splits import SplitRule

_KINDS_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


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
    val_share: float = bounded(SplitRule().share, 0, 0.9)
    val_unit: Literal["auto", "video", "question"] = "auto"
    val_seed: int = bounded(SplitRule().seed, 0, 2**32 - 1)
    only_type: str = ""
    score_blanks: bool = False
    precision: Literal["auto", "fp32"] = "auto"

    @property
    def split_rule(self) -> SplitRule:
        return SplitRule(self.val_share, self.val_unit, self.val_seed, self.only_type)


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

    def __reduce__(self) -> tuple[Any, ...]:
        """A job finds a user's model as a command does."""
        return make_config, (self.as_flat_dict(),)


def make_config(values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Config:
    """`origins` says where a value came from, for the message if it is bad."""

    @contextmanager
    def blaming(key: str | None) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            origin = origins.get(key, "settings") if origins and key else "settings"
            raise InputError(f"{origin}: {error}") from error

    name = str(values.get("model", "qtg"))
    with blaming("model"):
        model = _imported_model(name)
        own, training = _settings_of(model.Settings), _settings_of(TrainingSettings)
        if shared := own.keys() & {"model", *training}:
            raise ValueError(f"{name} cannot have a setting named {min(shared)}, which training uses")
    known = own | training
    chosen: dict[str, Any] = {key: setting.default for key, setting in known.items()}
    chosen |= {**model.training_defaults, **values}
    chosen.pop("model", None)
    for key, value in chosen.items():
        with blaming(key):
            if key not in known:
                raise ValueError(f"there is no setting {key!r} for {name}{_suggestion(key, known)}")
            chosen[key] = known[key].checked(value)
    with blaming(None):
        model_settings = model.Settings(**{key: chosen[key] for key in own})
    return Config(name, model, model_settings, TrainingSettings(**{key: chosen[key] for key in training}))


def _imported_model(name: str) -> type[Model]:
    if name not in MODELS:
        if os.curdir not in sys.path:
            sys.path.append(os.curdir)  # last, so that nothing there can stand in for a library
        importlib.invalidate_caches()  # the working folder may have changed
    model = model_class(name)
    if not is_dataclass(model.Settings):
        raise ValueError(f"the Settings of {name} must be a dataclass")
    return model


def _suggestion(key: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(key.rpartition(".")[2], known, 1)
    return f"; did you mean {near[0]}?" if near else ""


class TypedIn(str):
    """A value from the command line, whose type follows from its setting."""


def _parse(text: str) -> object:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


class _Setting:
    """A field of a dataclass of settings."""

    def __init__(self, field: Field, kind: Any) -> None:
        self._name, self._kind, self.default = field.name, kind, field.default
        # Anything else would not come back from run.json as it went in.
        if field.default is MISSING or not (kind in (bool, int, float, str) or get_origin(kind) is Literal):
            raise ValueError(f"the setting {field.name} must be a bool, int, float, str or Literal, with a default")
        if kind in (int, float):
            low, high = field.metadata.get("range", (-(10**18), 10**18))
            self._wanted = f"{_KINDS_IN_WORDS[kind]} from {low:,} to {high:,}"
            kind = Annotated[kind, pydantic.Field(ge=low, le=high)]
        else:
            self._wanted = _KINDS_IN_WORDS.get(kind) or f"one of {', '.join(map(str, get_args(kind)))}"
        self._adapter: pydantic.TypeAdapter = pydantic.TypeAdapter(kind)

    def checked(self, value: object) -> object:
        if isinstance(value, TypedIn):
            value = str(value) if self._kind is str else _parse(str(value))
        try:
            return self._adapter.validate_python(value, strict=True)
        except pydantic.ValidationError as error:
            raise ValueError(f"{self._name} must be {self._wanted}, not {value!r}") from error


@cache
def _settings_of(group: type) -> dict[str, _Setting]:
    kinds = get_type_hints(group)
    return {field.name: _Setting(field, kinds[field.name]) for field in fields(group)}
