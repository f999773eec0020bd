"""Backbones other than the default, against open_clip's own forward pass."""

import numpy as np
import open_clip
import pytest
import torch

from qtgvqa.features.clip.backbone import Backbone, find_backbone
from qtgvqa.features.clip.encoder import ClipEncoder
from qtgvqa.features.errors import WeightsError
from support.backbones import KINDS, write_backbone


@pytest.mark.parametrize("kind", KINDS)
def test_features_equal_open_clips(tmp_path, kind):
    name = write_backbone(tmp_path, kind)
    backbone, (reference, _, transform) = find_backbone(name), open_clip.create_model_and_transforms(name)
    assert (backbone.image_size, backbone.width) == (64, 48)
    encoder = ClipEncoder(backbone.load(), [torch.device("cpu")], torch.float32, architecture=backbone.architecture)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 3, 64, 64), np.uint8)
    [(_, frames)], [text] = encoder.embed_videos([(0, pixels)]), encoder.embed_sentences(["A bus.", "a car " * 9])
    with torch.no_grad():
        expected_frames = reference.eval().encode_image(transform.transforms[-1](torch.from_numpy(pixels) / 255))
        expected_text = reference.encode_text(open_clip.get_tokenizer(name)(text.sentences))
    np.testing.assert_allclose(frames, expected_frames, atol=2e-3, rtol=2e-3)
    np.testing.assert_allclose(text.embeddings, expected_text, atol=2e-3, rtol=2e-3)
    assert text.was_cut == [False, True]


def test_openais_model_is_the_default_under_any_name():
    assert find_backbone("ViT-B-32:openai") == find_backbone("ViT-B/32:OpenAI") == find_backbone() == Backbone()


def test_a_tag_brings_its_activation_and_normalisation(tmp_path):
    (tmp_path / "file").touch()
    assert find_backbone("ViT-B/16:openai", tmp_path / "file").trained_with["quick_gelu"]
    assert find_backbone("ViT-L-14:laion2b_s32b_b82k", tmp_path / "file").trained_with["mean"] == (0.5, 0.5, 0.5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ViT-B-16", "ViT-B-16:TAG, with the one that the weights come from of openai"),
        ("ViT-B-16:none", "ViT-B-16:TAG"),
        ("Vit-B16", "did you mean ViT-B-16"),
        ("local-dir:nowhere", "No such file"),
        ("RN50:openai", "cannot load these weights into RN50:openai"),
    ],
)
def test_a_doubtful_backbone_is_refused(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(WeightsError, match=cause):
        find_backbone(name, tmp_path / "file").load()
