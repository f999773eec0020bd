"""CLIP's text tower, for the models that tune it. It must be the twin of the image tower that made the cache."""

from pathlib import Path
from typing import Any

import open_clip

from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.features.clip.towers import has_plain_text_tower
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.recipe import recipe_of


def load_text_tower(fingerprint: Fingerprint, weights: Path | None) -> tuple[Any, Any]:
    """open_clip's model and its tokenizer."""
    backbone = recipe_of(fingerprint, weights).backbone
    if not has_plain_text_tower(open_clip.get_model_config(backbone.architecture)):
        raise InputError(f"this model tunes a text tower built as CLIP's is, which {backbone.name} lacks")
    return backbone.load(), open_clip.get_tokenizer(backbone.architecture)
