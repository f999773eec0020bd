"""A later command takes the recipe from the cache."""

import shutil
from pathlib import Path

import pytest

from qtgvqa.features.errors import WeightsError
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.recipe import make_recipe, note_weights, recipe_for
from support.datasets import store


def begin(cache, recipe):
    store(cache, {"a": 0}, recipe.fingerprint)
    note_weights(cache, recipe.backbone)
    return recipe


def test_what_is_given_goes_before_the_cache_and_that_before_the_default(tmp_path):
    assert recipe_for(tmp_path / "new") == make_recipe()
    first = begin(tmp_path, make_recipe(clips=4, frames=3, resize="crop"))
    assert recipe_for(tmp_path) == first
    assert recipe_for(tmp_path, frames=5) == make_recipe(clips=4, frames=5, resize="crop")


def test_a_local_backbone_is_remembered_until_it_moves(tmp_path, tiny_backbone):
    folder = shutil.copytree(Path(tiny_backbone.removeprefix("local-dir:")), tmp_path / "backbone")
    first = begin(tmp_path / "cache", make_recipe(f"local-dir:{folder}"))
    assert recipe_for(tmp_path / "cache") == first
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(WeightsError, match="with --weights"):
        recipe_for(tmp_path / "cache")
    assert (
        recipe_for(tmp_path / "cache", weights=moved / "open_clip_model.safetensors").fingerprint == first.fingerprint
    )


def test_own_weights_are_remembered_and_never_swapped_for_others(tmp_path):
    weights = tmp_path / "tuned.safetensors"
    weights.write_bytes(b"tuned")
    first = begin(tmp_path / "cache", make_recipe(weights=weights))
    assert recipe_for(tmp_path / "cache") == first
    weights.write_bytes(b"tuned further")
    with pytest.raises(InputError, match=r"other weights than .*tuned\.safetensors"):
        recipe_for(tmp_path / "cache")
    weights.unlink()
    with pytest.raises(InputError, match="other weights than the published ones"):
        recipe_for(tmp_path / "cache")
