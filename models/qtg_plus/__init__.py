"""Our own head. It starts from CLIP's answer, and adds what its learners prove to know about unseen videos.

Q questions, O options, L learners.
"""

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Model, Setup, TrainingFeatures
from qtgvqa.models.batch import UNSEEN_TYPE, Batch, TrainingLoss
from qtgvqa.models.qtg_plus.alignment import CUES, Cues
from qtgvqa.models.qtg_plus.learner import Learner
from qtgvqa.models.qtg_plus.settings import PlusSettings
from qtgvqa.models.type_guidance import TypeGuidance

# Adam moves every parameter by about the learning rate in a step, and these few have much further to go.
_CUE_PACE = 20
_TRUST_PACE = 50
_FIRST_TRUST = -3.0  # in log-odds


class QTGPlus(Model):
    Settings = PlusSettings
    training_defaults = {
        "learning_rate": 1e-3,
        "batch_size": 64,
        "epochs": 15,
        "halve_every": 5,
        "average_over": 50,
        "late_margin": 3,
    }

    @classmethod
    def reads_with(cls, settings: PlusSettings) -> tuple[str, ...]:
        return "options", "moments" if settings.moments else "clip_means"

    def __init__(self, settings: PlusSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.learners = nn.ModuleList(Learner(settings, setup) for _ in range(settings.learners))
        self.blend = Blend(settings, setup) if settings.alignment else None

    def prepare(self, features: TrainingFeatures) -> None:
        for learner in self.learners:
            learner.fit(features)
        if self.blend:
            self.blend.cues.fit(features)

    def score(self, batch: Batch) -> Tensor:
        if self.blend is None:
            return self._learned(batch).mean(0)
        return self.blend(batch, self._learned(batch).mean(0) if self.learners else None)

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        """Each learner is kept from a share of the videos, and the blend sees its answers about those alone.

        On its own training questions a learner is soon always right, so they cannot show how far to trust it.
        """
        terms, honest = {}, None
        if self.learners:
            learned, is_kept_out = self._learned(batch), self._is_kept_out(batch)
            terms["learners"] = self._learners_loss(learned, is_kept_out, answers, batch)
            if self.blend is None:
                return TrainingLoss(terms["learners"], {}, batch.masked(learned.mean(0)))
            honest = (learned.detach() * is_kept_out[..., None]).sum(0)
        assert self.blend is not None
        scores = batch.masked(self.blend(batch, honest))
        is_right = scores.argmax(1) == answers
        terms["blend"] = self.blend.guidance.loss(self.answer_loss(scores, answers), is_right, batch.types)
        return TrainingLoss(torch.stack([*terms.values()]).sum(), terms, scores)

    def _learned(self, batch: Batch) -> Tensor:
        """[L, Q, O]."""
        return torch.stack([learner(batch) for learner in self.learners])

    def _is_kept_out(self, batch: Batch) -> Tensor:
        """[L, Q]. Without a blend there is nothing to judge, so every learner gets every video."""
        numbers = torch.arange(len(self.learners), device=batch.types.device)
        return (batch.footage % len(numbers) == numbers[:, None]) & (self.blend is not None)

    def _learners_loss(self, learned: Tensor, is_kept_out: Tensor, answers: Tensor, batch: Batch) -> Tensor:
        totals = []
        for learner, scores, is_out in zip(self.learners, batch.masked(learned), is_kept_out, strict=True):
            losses = self.answer_loss(scores, answers).masked_fill(is_out, 0)
            types = batch.types.masked_fill(is_out, UNSEEN_TYPE)  # which type guidance does not count
            totals.append(learner.queries.guidance.loss(losses, scores.argmax(1) == answers, types))
        return torch.stack(totals).mean()


class Blend(nn.Module):
    """Weighs the cues, and their sum against the learners. A question's type shifts all of these weights."""

    def __init__(self, settings: PlusSettings, setup: Setup) -> None:
        super().__init__()
        self.cues = Cues(setup.width, settings.whitening)
        self.first_weights = nn.Buffer(torch.tensor([*CUES.values()]))
        self.shifts = nn.Parameter(torch.zeros(len(CUES) + 1))  # of the cues' weights, and last of the trust
        self.type_count = len(setup.type_counts)
        self.guidance = TypeGuidance(setup.type_counts, len(self.shifts), settings)

    def forward(self, batch: Batch, learned: Tensor | None) -> Tensor:
        """The learners' scores [Q, O] to the model's."""
        # AWMTL's weights sum to 1, so without this factor each type would learn more slowly the more there are.
        shifts = self.shifts + self.type_count * self.guidance(batch.types)  # [Q, cues + 1]
        weights = self.first_weights + _CUE_PACE * shifts[:, :-1]
        with torch.autocast(shifts.device.type, enabled=False):  # close options would tie in bfloat16
            aligned = (self.cues(batch) * weights[:, None]).sum(-1)
        if learned is None:
            return aligned
        trust = (_FIRST_TRUST + _TRUST_PACE * shifts[:, -1:]).sigmoid()
        return (1 - trust) * aligned + trust * learned
