"""Settings as the command line gives them: presets, then a TOML file, then --set, then their own options."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qtgvqa.models.qtg.settings import PRESETS
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import TypedIn


def take_grid(values: dict[str, Any]) -> dict[str, list[object]]:
    """Removes the settings that have several values, as A,B,C on the command line or as a list in TOML."""
    grid: dict[str, list[object]] = {}
    for key, value in list(values.items()):
        if isinstance(value, TypedIn) and "," in value:
            grid[key] = [TypedIn(part.strip()) for part in values.pop(key).split(",")]
        elif isinstance(value, list) and value:
            grid[key] = values.pop(key)
    return grid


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
        layers.append((f"--set {assignment}", {key.strip(): TypedIn(text.strip())}))
    layers += [(f"--{key}", {key: value}) for key, value in options.items() if value is not None]
    return (
        {key: value for _, layer in layers for key, value in layer.items()},
        {key: origin for origin, layer in layers for key in layer},
    )


def _flattened(document: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a TOML table [name] become name.key."""
    tables = {name: value if isinstance(value, dict) else {"": value} for name, value in document.items()}
    return {f"{name}.{key}" if key else name: value for name, table in tables.items() for key, value in table.items()}
