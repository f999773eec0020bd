import copy
import io
from dataclasses import replace

import open_clip
import pytest
import torch
from torch.testing import assert_close

from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.models import UNSEEN_TYPE, Setup
from qtgvqa.models.baselines.cmcir import k_means
from qtgvqa.models.baselines.host import Host
from qtgvqa.models.batch import Wording
from qtgvqa.models.layers import Attention
from qtgvqa.models.registry import MODELS, model_class
from qtgvqa.pipeline.config import make_config
from support.batches import ANSWERS, PER_OPTION, WIDTH, alone, make_batch, with_options_in

HOSTS = [name for name in MODELS if issubclass(model_class(name), Host)]
CASES = [*({"model": name} for name in MODELS), *({"model": name, "type_guidance": True} for name in HOSTS)]


@pytest.fixture
def build(request):
    def build(seed=0, **settings):
        """A model, with the real text tower if it needs one, and a batch of its width."""
        config, setup = make_config(settings), Setup(WIDTH, [3, 1, 1])
        if config.model_class.needs_text_tower:
            clip = request.getfixturevalue("clip")
            text_side = copy.deepcopy(clip, {id(clip.visual): None})
            setup = Setup(512, [3, 1, 1], text_side, open_clip.get_tokenizer(ARCHITECTURE))
        batch = make_batch(setup.width)
        torch.manual_seed(seed)
        return config.model_class(config.model, setup).eval(), batch

    return build


@pytest.mark.parametrize("settings", CASES, ids=lambda settings: "+".join(map(str, settings.values())))
def test_model(build, settings):
    model, batch = build(**settings)
    model.prepare(lambda name: [getattr(batch, name)])
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for parameter in trained.values():
        if not parameter.any():  # zeros would hide a wrong connection
            parameter.data.normal_(std=0.02)
    if settings["model"] == "qtg-plus":
        model.blend.shifts.normal_(std=0.5)

    with torch.no_grad():
        scores, close = model(batch), {"atol": 2e-4, "rtol": 1e-4}
        assert (scores.shape, scores.dtype) == ((5, 4), torch.float32)
        assert torch.equal(scores == -torch.inf, ~batch.is_option)
        assert len(scores[0].unique()) == 4
        for row in range(5):
            assert_close(model(alone(batch, row))[0], scores[row], **close)
        assert_close(model(with_options_in([2, 0, 3, 1], batch)), scores[:, [2, 0, 3, 1]], **close)
        noise = {name: torch.where(batch.is_option[..., None], getattr(batch, name), 9) for name in PER_OPTION[:3]}
        assert_close(model(replace(batch, **noise)), scores, **close)
        assert torch.equal(model(replace(batch, types=batch.types * 0 + UNSEEN_TYPE)).isfinite(), batch.is_option)
        other_videos = replace(batch, video_of=(batch.video_of + 1) % 3)
        assert torch.equal(model(other_videos), scores) == (settings["model"] == "blind")

    loss = model.train().training_loss(batch, ANSWERS)
    assert loss.total.isfinite()
    assert bool(trained) == (settings["model"] not in ("clip", "clip-template", "clip-moments"))
    if trained:
        loss.total.backward()
    assert [name for name, parameter in trained.items() if parameter.grad is None or not parameter.grad.any()] == []

    torch.save(model.trained_state(), saved := io.BytesIO())
    state = torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
    assert state.keys() & dict(model.named_parameters()).keys() == trained.keys()
    reloaded, _ = build(seed=1, **settings)
    reloaded.load_trained_state(state)
    assert_close(reloaded(batch), scores, **close)


@pytest.mark.parametrize("name", ["finetune-full", "lora", "multi-adapter", "prompt-change", "prompt-change-plain"])
def test_a_tuned_tower_starts_as_clip_and_encodes_each_sentence_once(build, clip, name):
    model, batch = build(model=name)
    sizes = []
    model.tower.register_forward_hook(lambda _module, inputs, _output: sizes.append(len(inputs[0])))
    embeddings = model.embed_options(batch)[batch.is_option]
    template = "the question is What is it? the answer is {}" if "prompt" in name else "It is {}."
    sentences = [template.format(option) for wording in batch.wordings for option in wording.options if option]
    assert sizes == [len(set(sentences))]
    reference = copy.copy(clip)
    reference._buffers = clip._buffers | {"attn_mask": torch.full((77, 77), -torch.inf).triu(1)}
    assert_close(embeddings, reference.encode_text(open_clip.tokenize(sentences)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["prompt-change", "prompt-add"])
def test_a_long_question_does_not_push_the_option_out_of_a_prompt(build, name):
    model, batch = build(model=name)
    for option_words in (0, 60):
        options = ["so " * option_words + letter for letter in "abcd"]
        question = "why " * (74 - option_words)
        wording = Wording(question, options, [question + option for option in options])
        assert len(model(replace(alone(batch, 0), wordings=[wording])).unique()) == 4


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_starts_alike_with_guidance_and_then_follows_the_type(build, name):
    (plain, batch), (guided, _) = build(model=name), build(model=name, type_guidance=True)
    assert torch.equal(guided(batch), plain(batch))
    guided.guidance.embedding.weight.data.normal_()
    assert not torch.allclose(guided(replace(batch, types=batch.types.roll(1))), guided(batch))


def test_tem_adapters_loss_sums_over_the_wrong_options(build):
    model, batch = build(model="tem-adapter")
    scores = torch.tensor([[2.0, 1.5, 1.75, -torch.inf], [0.0, 3.0, 0.5, 2.5]])
    assert model.answer_loss(scores, torch.tensor([0, 1])).tolist() == [1.25, 0.5]
    loss = model.training_loss(batch, ANSWERS)
    assert_close(loss.total, 0.01 * model.answer_loss(loss.scores, ANSWERS).mean() + loss.terms["next_frame"])


def test_k_means_finds_two_clusters():
    torch.manual_seed(0)
    assert sorted(k_means(torch.tensor([[0.0], [2.0], [100.0], [104.0]]), 2).flatten().tolist()) == [1, 102]


def test_attention_can_average_its_queries():
    torch.manual_seed(0)
    attention, x, memory = Attention(8, 2, 0), torch.randn(1, 7, 8), torch.randn(3, 4, 8)
    expected = attention(x.expand(3, -1, -1), memory).mean(1, keepdim=True)
    assert_close(attention(x, memory, averages_queries=True), expected)


@pytest.mark.parametrize("name", [name for name in MODELS if model_class(name).needs_text_tower])
def test_a_tuned_tower_learns(build, name):
    model, batch = build(model=name)
    batch, rate = alone(batch, 0), make_config({"model": name}).training.learning_rate
    worst = model(batch).argmin(1)
    optimizer = torch.optim.Adam([parameter for parameter in model.parameters() if parameter.requires_grad], rate)
    for _ in range(20):
        optimizer.zero_grad()
        loss = model.training_loss(batch, worst)
        if loss.scores.argmax(1) == worst:
            break
        loss.total.backward()
        optimizer.step()
    assert loss.scores.argmax(1) == worst
