import inspect
from dataclasses import fields, replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from qtgvqa.features.sampling import sample_indices
from qtgvqa.models import Batch, Setup
from qtgvqa.models.qtg import QTG
from qtgvqa.models.qtg.settings import PRESETS, QTGSettings
from qtgvqa.models.qtg.temporal import draw_clips, is_new
from support.batches import ANSWERS, WIDTH, make_batch

SMALL = {"decoder_width": 8, "decoder_heads": 2, "temporal_heads": 2, "temporal_feedforward": 16}
SWITCHES = ["type_embedding", "adaptive_weights", "type_losses", "next_frame", "masked_frames"]


def make_model(**settings):
    torch.manual_seed(0)
    model = QTG(QTGSettings(**SMALL | {"gate_start": 0.5} | settings), Setup(WIDTH, [40, 20, 10])).eval()
    for parameter in model.parameters():  # those that start at zero would hide a wrong connection
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def test_options_attend_to_their_own_video_alone():
    model, batch = make_model(), make_batch()
    changed = batch.frames.clone()
    changed[0] += 1
    before, after = (model.decoder(batch.statements, f.flatten(1, 2), batch.video_of) for f in (batch.frames, changed))
    assert (before != after).flatten(1).any(1).tolist() == [False, True, True, False, False]


def test_scoring_cannot_take_the_answer():
    assert list(inspect.signature(QTG.forward).parameters) == ["self", "batch"]
    assert not [field for field in fields(Batch) if "answer" in field.name]


def test_scores_depend_on_frame_order_on_the_type_and_on_its_weight():
    model, batch = make_model(), make_batch()
    scores = model(batch)
    assert not torch.allclose(model(replace(batch, frames=batch.frames.flip(1))), scores)
    assert not torch.allclose(model(replace(batch, types=batch.types.roll(1))), scores)
    model.guidance.awmtl.update(torch.tensor([3.0, 0, 0]), torch.zeros(3))
    assert not torch.allclose(model(batch), scores)


@given(st.integers(0, 127))
def test_prediction_t_ignores_the_frames_from_t_on(t):
    model, frames, condition = make_model(), make_batch().frames.flatten(1, 2), torch.randn(3, WIDTH)
    changed = frames.clone()
    changed[:, t:] = torch.randn_like(changed[:, t:])
    before, after = (
        model.next_frame(model.frame_encoder, model.frame_decoder, f, condition) for f in (frames, changed)
    )
    assert_close(after[:, : t + 1], before[:, : t + 1])
    assert t == 127 or not torch.allclose(after[:, t + 1], before[:, t + 1])


@given(st.integers(1, 300))
def test_a_frame_seen_in_an_earlier_clip_is_no_target(count):
    indices = sample_indices(count).flatten().tolist()
    expected = [index not in indices[:position] for position, index in enumerate(indices)]
    assert is_new(torch.tensor([indices]))[0].tolist() == expected[1:]


def test_masked_clips_and_their_copies_are_invisible():
    model, batch = make_model(), make_batch()
    frames, indices, condition = (
        batch.frames.flatten(1, 2),
        batch.frame_indices.flatten(1),
        torch.randn(3, WIDTH),
    )
    targets = torch.arange(48, 64).expand(3, -1)
    is_copy = torch.stack([torch.isin(video, video[48:64]) for video in indices])[..., None]
    assert is_copy[0].sum() > 16

    def predict(frames):
        return model.masked_frames(model.frame_encoder, model.frame_decoder, frames, indices, condition, targets)

    assert_close(predict(torch.where(is_copy, 7, frames)), predict(frames))
    assert not torch.allclose(predict(torch.where(is_copy, frames, 7)), predict(frames))


def test_one_or_two_whole_clips_are_masked():
    torch.manual_seed(0)
    positions, counts = draw_clips(200, 8, 16, torch.device("cpu"))
    assert set(counts.sum(1).tolist()) == {16, 32}
    for row, counted in zip(positions, counts, strict=True):
        assert sorted(row[counted].tolist()) == row.unique().tolist()
        assert set((row[counted] // 16).bincount().tolist()) <= {0, 16}


def test_the_temporal_tasks_take_the_question_and_type_but_no_option_or_answer():
    model, batch = make_model(), make_batch()

    def tasks(batch, answers=ANSWERS):
        torch.manual_seed(0)
        terms = model.training_loss(batch, answers).terms
        return terms["next_frame"], terms["masked_frames"]

    assert tasks(replace(batch, statements=-batch.statements), torch.full((5,), 2)) == tasks(batch)
    for other in (replace(batch, questions=-batch.questions), replace(batch, types=batch.types.roll(1))):
        assert all(first != second for first, second in zip(tasks(other), tasks(batch), strict=True))


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [3, 2, 2]), ({"splits_tasks": False}, [3, 3, 3]), ({"next_frame": False}, [3, 3])]
)
def test_the_encoder_runs_on_videos_not_on_questions(settings, expected):
    model, sizes = make_model(**settings), []
    model.frame_encoder.register_forward_hook(lambda _module, inputs, _output: sizes.append(len(inputs[0])))
    model.training_loss(make_batch(), ANSWERS)
    assert sizes == expected


@pytest.mark.parametrize(("weighting", "shares"), [("frequency", [4, 2, 1]), ("inverse-frequency", [1, 2, 4])])
def test_the_total_is_equation_12(weighting, shares):
    model, batch = make_model(reconstruction_weight=3, type_loss_weights=weighting), make_batch()
    model.prepare(lambda name: getattr(batch, name))
    model.guidance.awmtl.weights.copy_(torch.tensor([0.5, 0.3, 0.2]))
    loss = model.training_loss(batch, ANSWERS)
    h = [
        max(0, 1 - row[answer] + max(row[:answer] + row[answer + 1 :]))
        for row, answer in zip(loss.scores.tolist(), ANSWERS.tolist(), strict=True)
    ]
    by_type = [(h[0] + h[3] + h[4]) / 3, h[1], h[2]]
    expected = (
        (1.5 * (h[0] + h[3] + h[4]) + 0.9 * h[1] + 0.6 * h[2]) / 5
        + 3 * (loss.terms["next_frame"] + loss.terms["masked_frames"]).item() / 2
        + sum(by_type) / 3
        + sum(share / 7 * value for share, value in zip(shares, by_type, strict=True))
    )
    assert loss.total.item() == pytest.approx(expected, rel=1e-5)


MODEL_PRESETS = [settings for name, settings in PRESETS.items() if name != "paper-protocol"]


@pytest.mark.parametrize("settings", [{}, *({name: False} for name in SWITCHES), *MODEL_PRESETS], ids=str)
def test_each_switch_turns_off_its_part_and_every_parameter_learns(settings):
    model = make_model(**settings).train()
    loss = model.training_loss(make_batch(), ANSWERS)
    loss.total.backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []
    model.guidance.end_epoch()
    is_on = {
        "type_embedding": any("guidance.embedding" in name for name in model.state_dict()),
        "adaptive_weights": len(model.guidance.awmtl.weights.unique()) > 1,
        "type_losses": "avg_type" in loss.terms,
        "next_frame": "next_frame" in loss.terms,
        "masked_frames": "masked_frames" in loss.terms,
    }
    assert is_on == {name: settings.get(name, True) for name in SWITCHES}
