from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from qtgvqa.models import Setup
from qtgvqa.models.qtg import QTG
from qtgvqa.models.qtg.settings import QTGSettings
from qtgvqa.models.qtg_plus import QTGPlus
from qtgvqa.models.qtg_plus.alignment import CUES
from qtgvqa.models.qtg_plus.blend import Blend, Trial
from qtgvqa.models.qtg_plus.learner import amounts_of_motion
from qtgvqa.models.qtg_plus.settings import PlusSettings
from qtgvqa.models.scaling import Whitener
from support.batches import ANSWERS, WIDTH, make_batch


def prepared(batch, kind=QTGPlus, settings=None):
    torch.manual_seed(0)
    clips, frames, width = batch.frames.shape[1:]
    model = kind(settings or PlusSettings(hidden=8), Setup(width, [3, 1, 1], clips=clips, frames_per_clip=frames))
    model.prepare(lambda name: [getattr(batch, name)])
    return model.eval()


@pytest.mark.parametrize(("kind", "settings"), [(QTGPlus, PlusSettings()), (QTG, QTGSettings())])
def test_untrained_it_gives_clips_answer(kind, settings):
    batch = make_batch(256)
    batch = replace(batch, frames=batch.frames + 2 * torch.randn(3, 1, 1, 256))
    shown = batch.frames.mean((1, 2))[batch.video_of]
    for texts in (batch.options, batch.statements):
        texts[range(5), ANSWERS] += 0.3 * shown
    # Frames lie far from all text.
    batch = replace(batch, frames=batch.frames + 5 * torch.randn(256))
    assert torch.equal(prepared(batch, kind, settings)(batch).argmax(1), ANSWERS)


def test_a_learner_learns_nothing_from_the_videos_that_judge_it():
    batch = replace(make_batch(), footage=[1, 4, 4, 7, 1])
    model = prepared(batch).train()
    model.blend.shifts[-1, -1] = 1
    before = model.training_loss(batch, ANSWERS)
    before.total.backward()
    assert [learner.prior.weight.grad is not None for learner in model.learners] == [True, False, True, True]
    for number in (0, 2, 3):
        model.learners[number].prior.weight.data.normal_()
    assert torch.equal(model.training_loss(batch, ANSWERS).scores, before.scores)
    model.learners[1].prior.weight.data.normal_()
    assert not torch.equal(model.training_loss(batch, ANSWERS).scores, before.scores)


def test_the_blend_trusts_each_source_on_the_type_where_it_is_right():
    torch.manual_seed(0)
    types, cues, learned = torch.arange(2000) % 2, 0.1 * torch.randn(2000, 4, len(CUES)), torch.randn(2000, 4)
    blend = Blend(2, is_typed=True)
    evidence = blend.evidence(cues, learned)
    untrained = blend(evidence, types).argmax(1)
    answers = torch.where(types == 0, untrained, learned.argmax(1))
    blend.fit([Trial(evidence, torch.ones(2000, 4, dtype=torch.bool), types, answers)])
    is_right = (blend(evidence, types).argmax(1) == answers).float()
    assert is_right.view(-1, 2).mean(0).min() > 0.9


@given(st.sampled_from([1, 2, 3, 8, 100]), st.integers(1, 4), st.booleans(), st.integers(0, 1))
def test_any_clips_and_frames_and_even_one_repeated_input(clips, frames, is_constant, learners):
    batch = replace(make_batch(), frames=torch.randn(3, clips, frames, WIDTH))
    if is_constant:
        fields = ("frames", "questions", "options", "statements")
        batch = replace(batch, **{name: torch.ones_like(getattr(batch, name)) for name in fields})
    model = prepared(batch, settings=PlusSettings(hidden=8, learners=3 * learners))
    assert torch.equal(model(batch).isfinite(), batch.is_option)
    assert model.train().training_loss(batch, ANSWERS).total.isfinite()
    model.end_epoch()
    assert torch.equal(model(batch).isfinite(), batch.is_option)


def test_coverage_adds_up_over_different_moments_and_not_over_repeats():
    batch, (dog, ball) = make_batch(), torch.eye(WIDTH)[:2]
    videos = torch.stack([torch.stack(moments) for moments in ([dog] * 32, [dog, ball] * 16, [-dog] * 32)])
    batch = replace(batch, frames=videos[:, :, None], options=(dog + ball).expand(5, 4, -1))
    cues = QTGPlus(PlusSettings(hidden=8), Setup(WIDTH, [3, 1, 1])).cues(batch)
    coverage = cues[[1, 3, 0], 0, list(CUES).index("option_coverage")]
    assert_close(coverage, torch.tensor([0.5 * 32 / 33, 16 / 17, 0]).sqrt())


def test_motion_is_a_clips_own_where_it_has_several_moments():
    frames = torch.randn(1, 3, 1, WIDTH).repeat(1, 1, 4, 1)
    frames[0, 1] = torch.randn(4, WIDTH)
    first, second, third = amounts_of_motion(frames).flatten()
    assert first == third < second


def test_full_whitening_leaves_no_direction_that_decides_cosines():
    torch.manual_seed(0)
    vectors = 30 + torch.randn(2000, 64) * torch.tensor([10.0] + [1] * 63)
    whitener = Whitener(64, strength=1)
    whitener.fit(vectors.split(300))
    variances = whitener(vectors).var(0)
    assert variances[0] < 4 * variances[1:].mean()
    assert_close(whitener(vectors).norm(dim=1), torch.ones(2000))


@pytest.mark.parametrize("settings", [{"learners": 1}, {"learners": 0, "alignment": False}])
def test_settings_that_leave_nothing_to_judge_by_are_refused(settings):
    with pytest.raises(ValueError, match="learners must be"):
        PlusSettings(**settings)


def test_mixed_precision_gives_nearly_the_same_scores():
    batch = make_batch()
    model = prepared(batch)
    model.blend.shifts.normal_()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(batch)
        model.train().training_loss(batch, ANSWERS).total.backward()
    assert_close(mixed, model.eval()(batch), atol=0.05, rtol=0)
