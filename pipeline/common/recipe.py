"""How a cache's features are made, and the fingerprint that stands for it."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.shard import open_shards, shard_paths
from qtgvqa.features.clip.backbone import Backbone, find_backbone
from qtgvqa.features.sampling import DEFAULT_SAMPLING, Sampling
from qtgvqa.pipeline.common.errors import InputError

# Who chose the frames: the fingerprint's "sampling".
EXTRACTED = "centred-clips"
IMPORTED = "imported"
NORMALISED = "imported-normalised"  # and scaled each to length 1

_WEIGHTS_NOTE = "weights.json"
_FOLDER = "local-dir:"


@dataclass(frozen=True)
class Recipe:
    backbone: Backbone
    shape: Sampling
    origin: str = EXTRACTED

    @property
    def video_obstacle(self) -> str:
        """Why no video can be embedded to match, or "". Sentences always can."""
        if self.origin == EXTRACTED:
            return ""
        deeds = "chose the frames and normalised them" if self.origin == NORMALISED else "chose the frames"
        return (
            f"the features were imported from another tool, which {deeds} in its own way, so qtgvqa cannot embed "
            "a video to match them. Embed it with that tool, and add it with `qtgvqa cache import`"
        )

    @property
    def sampling(self) -> Sampling:
        """Whatever embeds a video needs this, so here it is stopped from making features of another kind."""
        if self.video_obstacle:
            raise InputError(f"{self.video_obstacle}. `qtgvqa eval` then answers questions about it.")
        return self.shape

    @property
    def fingerprint(self) -> Fingerprint:
        fingerprint: Fingerprint = {
            "model": self.backbone.name,
            "weights_sha256": self.backbone.sha256,
            "sampling": self.origin,
            "clips": self.shape.clips,
            "frames_per_clip": self.shape.frames_per_clip,
            "resize": f"{self.shape.resize}-bicubic",
            "image_size": self.shape.image_size,
        }
        if self.backbone.config_sha256:
            fingerprint["config_sha256"] = self.backbone.config_sha256
        return fingerprint

    def with_shape(self, clips: int, frames: int) -> "Recipe":
        return replace(self, shape=_sampling(clips, frames, self.shape.resize, self.shape.image_size))


def make_recipe(
    backbone: str | None = None,
    weights: Path | None = None,
    clips: int = DEFAULT_SAMPLING.clips,
    frames: int = DEFAULT_SAMPLING.frames_per_clip,
    resize: str = DEFAULT_SAMPLING.resize,
    origin: str = EXTRACTED,
) -> Recipe:
    shape = _sampling(clips, frames, resize)  # checked before any download
    found = find_backbone(backbone, weights)
    return Recipe(found, replace(shape, image_size=found.image_size), origin)


def recipe_for(
    cache: Path,
    backbone: str | None = None,
    weights: Path | None = None,
    clips: int | None = None,
    frames: int | None = None,
    resize: str | None = None,
) -> Recipe:
    """For adding to a cache. What is not given is as the cache has it or, for a new one, the default."""
    stored = stored_fingerprint(cache)
    arguments: dict[str, Any] = {}
    with suppress(KeyError):  # the cache is new, or a script of the user's made it, and then the writer refuses it
        arguments = _arguments_for(stored)
    is_left_to_cache = bool(arguments) and not weights and backbone in (None, stored["model"])
    given = {"backbone": backbone, "weights": weights, "clips": clips, "frames": frames, "resize": resize}
    arguments |= {name: value for name, value in given.items() if value is not None}
    if is_left_to_cache:
        arguments |= _noted_weights(cache, stored)
    recipe = make_recipe(**arguments)
    if is_left_to_cache:
        _require_same_weights(stored, recipe, arguments.get("weights"))
    return recipe


def recipe_of(fingerprint: Fingerprint, weights: Path | None) -> Recipe:
    """The one that made a cache."""
    try:
        recipe = make_recipe(weights=weights, **_arguments_for(fingerprint))
    except KeyError as error:
        raise InputError(f"the cache was not made by `qtgvqa extract`: its fingerprint has no {error}") from error
    _require_same_weights(fingerprint, recipe, weights)
    if difference := describe_difference(fingerprint, recipe.fingerprint):
        raise InputError(f"the backbone has changed since the cache was made: {difference}")
    return recipe


def stored_fingerprint(cache: Path) -> Fingerprint:
    """Empty for a new cache. One shard is enough to tell."""
    shards = open_shards(shard_paths(cache)[:1]) if cache.is_dir() else []
    return shards[0].fingerprint if shards else {}


def note_weights(cache: Path, backbone: Backbone) -> None:
    """A fingerprint holds no path, since files move. This note spares the next command its --backbone and --weights."""
    if not backbone.local_weights:
        return
    name = backbone.architecture if backbone.name == _FOLDER else backbone.name
    note = {"backbone": name, "weights": str(backbone.local_weights.absolute()), "sha256": backbone.sha256}
    if note != _read_note(cache):
        with suppress(OSError):  # a complete cache may be read-only
            write_atomically(cache / _WEIGHTS_NOTE, json.dumps(note, indent=2).encode())


def _noted_weights(cache: Path, stored: Fingerprint) -> dict[str, Any]:
    """The arguments for the file that was last used, if it is still there."""
    note = _read_note(cache)
    if note.get("sha256") != stored["weights_sha256"] or not Path(note["weights"]).is_file():
        return {}
    arguments: dict[str, Any] = {"weights": Path(note["weights"])}
    if stored["model"] == _FOLDER:
        arguments["backbone"] = note["backbone"]
    return arguments


def _read_note(cache: Path) -> dict[str, str]:
    try:
        return json.loads((cache / _WEIGHTS_NOTE).read_bytes())
    except (OSError, ValueError):
        return {}


def _require_same_weights(fingerprint: Fingerprint, recipe: Recipe, weights: Path | None) -> None:
    if recipe.backbone.sha256 != fingerprint["weights_sha256"]:
        raise InputError(
            f"the cache was made with other weights than {weights or 'the published ones'} "
            f"(SHA-256 {fingerprint['weights_sha256']} against {recipe.backbone.sha256}). "
            "Name that file with --weights."
        )


def _sampling(clips: int, frames: int, resize: str, image_size: int = DEFAULT_SAMPLING.image_size) -> Sampling:
    try:
        return Sampling(clips, frames, resize, image_size)
    except ValueError as error:
        raise InputError(str(error)) from error


def _arguments_for(fingerprint: Fingerprint) -> dict[str, Any]:
    if fingerprint["sampling"] not in (EXTRACTED, IMPORTED, NORMALISED):
        raise InputError(f"the features were sampled as {fingerprint['sampling']!r}, which needs a newer qtgvqa")
    return {
        "backbone": fingerprint["model"],
        "clips": fingerprint["clips"],
        "frames": fingerprint["frames_per_clip"],
        "resize": str(fingerprint["resize"]).partition("-")[0],
        "origin": fingerprint["sampling"],
    }
