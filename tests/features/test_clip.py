import os
import subprocess
import sys
from functools import partial
from random import Random

import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from qtgvqa.features.clip import int8, linear
from qtgvqa.features.clip.encoder import ClipEncoder
from qtgvqa.features.clip.int8 import DIFFERENCES, FIXED_SCALE, quickest_layers, spreading_basis
from qtgvqa.features.clip.towers import ImageTower, load_clip
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.errors import WeightsError
from qtgvqa.features.processor import has_any_of
from qtgvqa.features.video.pixels import resized
from qtgvqa.pipeline.common.hardware import choose_devices, encoder_dtype, encoder_lanes
from qtgvqa.pipeline.demo.render import render_frames
from qtgvqa.pipeline.demo.scene import draw_scene
from support.videos import numbered_picture

CPU = torch.device("cpu")
SENTENCES = ["The road is wet.", "The road is not wet.", "The road", "the road", "Yes", "Ünïcode — 50 km/h?"]
SENTENCES += ["car " * 75, "car " * 76]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def devices(request):
    return choose_devices(request.param)


@pytest.fixture(scope="module")
def reference():
    """open_clip's own forward pass, with random weights so that it needs no download."""
    torch.manual_seed(0)
    return open_clip.create_model(ARCHITECTURE).eval().requires_grad_(False)


def cosines(first, second):
    return torch.cosine_similarity(torch.as_tensor(first).float(), torch.as_tensor(second).float(), dim=-1)


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 0.99999), ("auto", 0.999)])
def test_batches_that_span_videos_equal_open_clip(reference, devices, precision, bound):
    pixels = np.stack([resized(numbered_picture(37 * n)) for n in range(24)])
    mean, std = (torch.tensor(v)[:, None, None] for v in (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD))
    expected = reference.encode_image((torch.from_numpy(pixels) / 255 - mean) / std)
    encoder = ClipEncoder(reference, encoder_lanes(devices), encoder_dtype(devices[0], precision))
    results = list(encoder.embed_videos(zip("abcd", np.split(pixels, [1, 16, 21]), strict=True)))
    assert [(tag, len(rows)) for tag, rows in results] == [("a", 1), ("b", 15), ("c", 5), ("d", 3)]
    actual = torch.from_numpy(np.concatenate([rows for _, rows in results])).float()
    assert cosines(actual, expected).min() > bound
    assert torch.cdist(actual, expected).argmin(1).tolist() == list(range(24))
    torch.testing.assert_close(actual.norm(dim=1), expected.norm(dim=1), rtol=0.01, atol=0)


def test_shared_prefixes_equal_open_clip(reference, devices):
    [result] = ClipEncoder(reference, encoder_lanes(devices), torch.float32).embed_sentences(SENTENCES)
    expected = reference.encode_text(open_clip.get_tokenizer(ARCHITECTURE)(result.sentences))
    torch.testing.assert_close(torch.from_numpy(result.embeddings).float(), expected, rtol=2e-3, atol=2e-3)
    assert [text for text, was_cut in zip(result.sentences, result.was_cut, strict=True) if was_cut] == ["car " * 76]


needs_vnni = pytest.mark.skipif(quickest_layers(CPU, torch.float32) is not FIXED_SCALE, reason="needs a CPU with VNNI")
needs_avx2 = pytest.mark.skipif(not has_any_of("avx2"), reason="needs a CPU with AVX2")


@pytest.fixture(scope="module")
def unlike_frames():
    scenes = [next(render_frames(draw_scene(Random(seed)), 2)) for seed in range(6)]
    flat = [np.full((9, 9, 3), level, np.uint8) for level in (0, 128, 255)]
    noise = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    return torch.from_numpy(np.stack([resized(np.array(picture)) for picture in (*scenes, *flat, noise)]))


@needs_vnni
def test_int8_stays_close_to_float32_whatever_the_batch(clip, unlike_frames):
    tower = ImageTower(clip, CPU, encoder_dtype(CPU, "auto"), FIXED_SCALE)
    together = tower(unlike_frames)
    assert cosines(together, ImageTower(clip, CPU, torch.float32)(unlike_frames)).min() > 0.9995
    assert cosines(together[:1], tower(unlike_frames[:1])) > 0.9999


@needs_avx2
def test_differences_stay_close_to_float32_across_cuts_and_ignore_other_videos(clip, unlike_frames):
    encoder, pixels = ClipEncoder(clip, [CPU], torch.float32, DIFFERENCES), unlike_frames.numpy()
    videos = {"one frame": pixels[:1], "still": pixels[[1, 1, 1]], "all cuts": pixels}
    videos["after black"] = pixels[[6] * 7 + [0]]
    together, alone = dict(encoder.embed_videos(videos.items())), dict(encoder.embed_videos([("all cuts", pixels)]))
    exact = ImageTower(clip, CPU, torch.float32)(unlike_frames)
    assert cosines(together["all cuts"], exact).min() > 0.9995
    assert cosines(together["after black"][-1], exact[0]) > 0.999
    assert cosines(together["one frame"], exact[0]).min() > 0.99999
    assert cosines(together["still"], exact[1]).min() > 0.99999
    np.testing.assert_array_equal(together["all cuts"], alone["all cuts"])


@needs_avx2
def test_without_vnni_only_small_weights_sum_exactly():
    program = "from qtgvqa.features.clip.int8 import sums_are_exact as exact; print(exact(64), exact(127))"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "True False\n"


@needs_avx2
@pytest.mark.parametrize(("speedup", "expected"), [(1.3, linear.EXACT), (2.0, DIFFERENCES)])
def test_differences_are_used_where_int8_is_quick(monkeypatch, speedup, expected):
    assert int8._speedup() > 0
    monkeypatch.setattr(int8, "has_any_of", lambda *names: "avx2" in names)
    monkeypatch.setattr(int8, "_speedup", lambda: speedup)
    assert quickest_layers.__wrapped__(CPU, torch.float32) is expected


def test_the_basis_commutes_with_layer_norm():
    x, basis = torch.randn(5, 96, generator=torch.Generator().manual_seed(0)) + 3, spreading_basis(96)
    torch.testing.assert_close(F.layer_norm(x @ basis, (96,)), F.layer_norm(x, (96,)) @ basis, atol=1e-4, rtol=0)


@pytest.mark.parametrize("activation", ["none", "swish", "gelu"])
def test_the_layer_without_onednn_gives_the_same(monkeypatch, activation):
    torch.manual_seed(0)
    x, arguments = torch.randn(2, 3, 8), (torch.randn(4, 8), torch.randn(4), CPU, torch.float32, activation)
    packed = linear.PackedLinear(*arguments)(x)
    monkeypatch.setattr(linear, "_packing_works", lambda: False)
    torch.testing.assert_close(linear.Linear(*arguments)(x), packed)


def test_operators_that_torch_has_dropped_are_done_without(monkeypatch):
    monkeypatch.setattr(int8, "has_any_of", lambda *_: True)
    for namespace in ("mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, namespace, object(), raising=False)
    assert not linear._packing_works.__wrapped__()
    assert quickest_layers.__wrapped__(CPU, torch.float32) is linear.EXACT


def test_bfloat16_is_never_emulated(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True}, raising=False)
    assert encoder_dtype(CPU, "auto") == torch.float32


def test_real_weights_tell_red_from_blue(clip):
    encoder = ClipEncoder(clip, [CPU], torch.float32)
    pixels = np.zeros((2, 3, 224, 224), np.uint8)
    pixels[0, 2] = pixels[1, 0] = 255
    [(_, images)], [text] = encoder.embed_videos([(0, pixels)]), encoder.embed_sentences(["blue", "red"])
    assert cosines(images[:, None], text.embeddings).argmax(1).tolist() == [0, 1]


def test_text_equals_openais_own_code(reference_data, clip, devices):
    golden = np.load(reference_data / "golden/text.npz")
    expected = dict(zip(golden["sentences"].tolist(), golden["embeddings"], strict=True))
    [result] = ClipEncoder(clip, encoder_lanes(devices), encoder_dtype(devices[0], "auto")).embed_sentences(expected)
    assert cosines(result.embeddings, np.stack([expected[text] for text in result.sentences])).min() >= 0.999


def test_other_weights_are_refused(tmp_path):
    save_file({"weight": torch.zeros(3)}, tmp_path / "other.safetensors")
    with pytest.raises(WeightsError, match=r"other\.safetensors: not ViT-B/32"):
        load_clip(tmp_path / "other.safetensors")


def test_lanes_leave_torchs_thread_count_alone(reference, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    list(ClipEncoder(reference, [CPU, CPU], torch.float32).embed_sentences(["a"]))
    assert torch.get_num_threads() == 2
