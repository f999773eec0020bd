"""Tiny open_clip models with random weights, 48 wide."""

import json

import open_clip
import torch
from safetensors.torch import save_file

_IMAGE = {"image_size": 64, "layers": 2, "width": 64, "patch_size": 16}
_TEXT = {"context_length": 16, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
KINDS = {
    "gelu": {"vision_cfg": _IMAGE, "text_cfg": _TEXT},
    "quickgelu": {"vision_cfg": _IMAGE, "text_cfg": _TEXT, "quick_gelu": True},
    "resnet": {"vision_cfg": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8}, "text_cfg": _TEXT},
    "other-pooling": {"vision_cfg": _IMAGE | {"pool_type": "avg"}, "text_cfg": _TEXT | {"no_causal_mask": True}},
}


def write_backbone(folder, kind="gelu"):
    """Returns its name for --backbone."""
    config = {"embed_dim": 48, **KINDS[kind]}
    folder.mkdir(exist_ok=True)
    normalisation = {"mean": [0.5, 0.4, 0.3], "std": [0.5, 0.6, 0.7]}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": normalisation}))
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"
