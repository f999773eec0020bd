"""Our own head. It starts from CLIP's answer, and adds what its learners prove to know about unseen videos.

Q questions, O options.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Model, Setup, TrainingFeatures
from qtgvqa.models.batch import Batch, TrainingLoss
from qtgvqa.models.qtg_plus.alignment import Cues
from qtgvqa.models.qtg_plus.blend import Blend, Trial
from qtgvqa.models.qtg_plus.learner import Learner
from qtgvqa.models.qtg_plus.settings import PlusSettings
from qtgvqa.models.transfer import to_device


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
        learners = nn.ModuleList(Learner(settings, setup) for _ in range(settings.learners))
        self.learners = cast(Sequence[Learner], learners)
        if settings.alignment:
            self.cues = Cues(setup.width, settings.whitening)
            self.blend = Blend(len(setup.type_counts), is_typed=settings.type_embedding)
        self._trials: list[Trial] = []

    def prepare(self, features: TrainingFeatures) -> None:
        for learner in self.learners:
            learner.fit(features)
        if self.settings.alignment:
            self.cues.fit(features)

    def score(self, batch: Batch) -> Tensor:
        learned = torch.zeros_like(batch.is_option, dtype=torch.float32)
        for learner in self.learners:
            learned = learned + learner(batch) / len(self.learners)
        return self.blend(self._evidence(batch, learned), batch.types) if self.settings.alignment else learned

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        """All learners but the last leave out a share of the videos, and the blend gets their answers about those.

        On its own training questions a learner is soon always right, so they cannot show how far to trust it.
        """
        if not self.settings.alignment:
            return self._learners_alone(batch, answers)
        total = batch.questions.new_zeros(())
        unseen_scores = torch.zeros_like(batch.is_option, dtype=torch.float32)
        for number, learner in enumerate(self.learners):
            is_left_out = [footage % (len(self.learners) - 1) == number for footage in batch.footage]
            if seen := [row for row, is_out in enumerate(is_left_out) if not is_out]:
                loss = learner.training_loss(batch.subset(seen), answers[to_device(seen, answers.device)])
                total = total + loss.total / len(self.learners)
            if unseen := [row for row, is_out in enumerate(is_left_out) if is_out]:
                unseen_scores[to_device(unseen, answers.device)] = learner.as_in_evaluation(batch.subset(unseen))
        evidence = self._evidence(batch, unseen_scores)
        if self.training:
            self._trials.append(Trial(evidence, batch.is_option, batch.types, answers))
        return TrainingLoss(total, {}, batch.masked(self.blend(evidence, batch.types)))

    def end_epoch(self) -> None:
        if self._trials:
            self.blend.fit(self._trials)
        self._trials = []

    def _learners_alone(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        losses = [learner.training_loss(batch, answers) for learner in self.learners]
        total = torch.stack([loss.total for loss in losses]).mean()
        return TrainingLoss(total, {}, torch.stack([loss.scores for loss in losses]).mean(0))

    def _evidence(self, batch: Batch, learned: Tensor) -> Tensor:
        with torch.autocast(learned.device.type, enabled=False):  # close options would tie in bfloat16
            return self.blend.evidence(self.cues(batch), learned)
