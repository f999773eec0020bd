"""How a cache's features are made, and the fingerprint that stands for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.shard import open_shards, shard_paths
from qtgvqa.features.clip.backbone import Backbone, find_backbone
from qtgvqa.features.sampling import DEFAULT_SAMPLING, Sampling
from qtgvqa.pipeline.common.errors import InputError


@dataclass(frozen=True)
class Recipe:
    backbone: Backbone
    sampling: Sampling

    @property
    def fingerprint(self) -> Fingerprint:
        fingerprint: Fingerprint = {
            "model": self.backbone.name,
            "weights_sha256": self.backbone.sha256,
            "sampling": "centred-clips",
            "clips": self.sampling.clips,
            "frames_per_clip": self.sampling.frames_per_clip,
            "resize": f"{self.sampling.resize}-bicubic",
            "image_size": self.sampling.image_size,
        }
        if self.backbone.config_sha256:
            fingerprint["config_sha256"] = self.backbone.config_sha256
        return fingerprint


def make_recipe(
    backbone: str | None = None,
    weights: Path | None = None,
    clips: int = DEFAULT_SAMPLING.clips,
    frames: int = DEFAULT_SAMPLING.frames_per_clip,
    resize: str = DEFAULT_SAMPLING.resize,
) -> Recipe:
    try:
        Sampling(clips, frames, resize)  # before any download
    except ValueError as error:
        raise InputError(str(error)) from error
    found = find_backbone(backbone, weights)
    return Recipe(found, Sampling(clips, frames, resize, found.image_size))


def recipe_for(
    cache: Path,
    backbone: str | None = None,
    weights: Path | None = None,
    clips: int | None = None,
    frames: int | None = None,
    resize: str | None = None,
) -> Recipe:
    """For adding to a cache. What is not given is as the cache has it or, for a new one, the default."""
    given = {"backbone": backbone, "clips": clips, "frames": frames, "resize": resize}
    shards = open_shards(shard_paths(cache)[:1]) if cache.is_dir() else []
    arguments = _arguments_for(make_recipe().fingerprint | shards[0].fingerprint) if shards else {}
    arguments |= {name: value for name, value in given.items() if value is not None}
    return make_recipe(weights=weights, **arguments)


def recipe_of(fingerprint: Fingerprint, weights: Path | None) -> Recipe:
    """The one that made a cache."""
    try:
        recipe = make_recipe(weights=weights, **_arguments_for(fingerprint))
    except KeyError as error:
        raise InputError(f"the cache was not made by `qtgvqa extract`: its fingerprint has no {error}") from error
    if recipe.backbone.sha256 != fingerprint["weights_sha256"]:
        raise InputError(
            f"the cache was made with other weights than {weights or 'the published ones'} "
            f"(SHA-256 {fingerprint['weights_sha256']} against {recipe.backbone.sha256}). "
            "Name that file with --weights."
        )
    if difference := describe_difference(fingerprint, recipe.fingerprint):
        raise InputError(f"the backbone has changed since the cache was made: {difference}")
    return recipe


def options_for(fingerprint: Fingerprint) -> list[str]:
    """What `qtgvqa extract` must be told to add to a cache."""
    default = make_recipe().fingerprint
    defaults, own = _arguments_for(default), _arguments_for(default | fingerprint)
    return [f"--{name}={value}" for name, value in own.items() if value != defaults[name]]


def _arguments_for(fingerprint: Fingerprint) -> dict[str, Any]:
    return {
        "backbone": fingerprint["model"],
        "clips": fingerprint["clips"],
        "frames": fingerprint["frames_per_clip"],
        "resize": str(fingerprint["resize"]).partition("-")[0],
    }
