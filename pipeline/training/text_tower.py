"""CLIP's text tower, for the models that tune it. It must be the twin of the image tower that made the cache."""

from pathlib import Path
from typing import Any

import open_clip

from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.features.clip.towers import load_clip
from qtgvqa.features.clip.weights import ARCHITECTURE, OPENAI_SHA256, download_weights, weights_sha256
from qtgvqa.pipeline.errors import InputError


def load_text_tower(fingerprint: Fingerprint, weights: Path | None) -> tuple[Any, Any]:
    """open_clip's model and its tokenizer."""
    digest = weights_sha256(weights) if weights else OPENAI_SHA256
    if digest != fingerprint.get("weights_sha256"):
        raise InputError(
            f"the cache was made with other weights than {weights or 'the default ones'} "
            f"(SHA-256 {fingerprint.get('weights_sha256')} against {digest}). Name that file with --weights."
        )
    return load_clip(weights or download_weights()), open_clip.get_tokenizer(ARCHITECTURE)
