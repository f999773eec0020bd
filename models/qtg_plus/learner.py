"""The part of qtg-plus that learns freely. Each option weighs the clips by when they come, and by what they show.

V videos, C clips, K moments a clip, Q questions, O options, D embedding width, W hidden width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.base import Setup, TrainingFeatures
from qtgvqa.models.batch import Batch, TrainingLoss
from qtgvqa.models.layers import Dropout
from qtgvqa.models.qtg_plus.settings import PlusSettings
from qtgvqa.models.scaling import Standardiser, Standardisers, unit
from qtgvqa.models.type_guidance import TypeGuidance

_STILLNESS = 0.01  # a distance between unit vectors that compression noise alone would give


class Learner(nn.Module):
    def __init__(self, settings: PlusSettings, setup: Setup) -> None:
        super().__init__()
        self.clips = ClipTokens(settings, setup)
        self.queries = OptionQueries(settings, setup)
        self.by_time = TimeWeightedMatch(settings, setup.clips)
        self.by_content = AttendedMatch(settings) if settings.attention else None
        self.prior = nn.Linear(settings.hidden, 1, bias=False)

    def fit(self, features: TrainingFeatures) -> None:
        self.clips.fit(features)
        self.queries.text.fit(features)

    def forward(self, batch: Batch) -> Tensor:
        """[Q, O]."""
        clips = self.clips(batch.frames).index_select(0, batch.video_of)
        queries = self.queries(batch)
        scores = (queries.float() * self.prior.weight).sum(-1) + self.by_time(queries, clips)
        return scores + self.by_content(queries, clips) if self.by_content else scores

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        scores = batch.masked(self(batch))
        losses = F.cross_entropy(scores, answers, reduction="none")
        total = self.queries.guidance.loss(losses, scores.argmax(1) == answers, batch.types)
        return TrainingLoss(total, {}, scores)

    @torch.no_grad()
    def as_in_evaluation(self, batch: Batch) -> Tensor:
        """Its scores without dropout and noise."""
        was_training = self.training
        scores = self.eval()(batch)
        self.train(was_training)
        return scores


class ClipTokens(nn.Module):
    def __init__(self, settings: PlusSettings, setup: Setup) -> None:
        super().__init__()
        self.noise = settings.scene_noise
        self.scaler = Standardiser(setup.width)
        self.projection = nn.Linear(setup.width, settings.hidden)
        self.motion = MotionToken(settings.hidden) if settings.motion else None

    def fit(self, features: TrainingFeatures) -> None:
        self.scaler.fit(frames.float().mean(2) for frames in features("frames"))
        if self.motion:
            self.motion.scaler.fit(amounts_of_motion(frames.float()) for frames in features("frames"))

    def forward(self, frames: Tensor) -> Tensor:
        """[V, C, K, D] to [V, C, W]."""
        means = self.scaler(frames.mean(2))
        if self.training and self.noise:
            # One offset for all of a video's clips: it hides which video this is, but not what changes in it.
            means = means + self.noise * torch.randn_like(means[:, :1])
        tokens = self.projection(means)
        return tokens + self.motion(frames) if self.motion else tokens


class MotionToken(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.scaler = Standardiser(1)
        self.projection = nn.Linear(1, hidden, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        """[V, C, K, D] to [V, C, W]."""
        return self.projection(self.scaler(amounts_of_motion(frames)))


def amounts_of_motion(frames: Tensor) -> Tensor:
    """[V, C, 1]: the logarithm of the mean step from each of a clip's moments to the next, or else to the next clip."""
    moments = unit(frames)
    if moments.shape[2] == 1:
        following = torch.cat([moments[:, 1:], moments[:, -2:][:, :1]], 1)  # the last clip looks back
        moments = torch.cat([moments, following], 2)
    return (moments.diff(dim=2).norm(dim=-1).mean(-1, keepdim=True) + _STILLNESS).log()


class OptionQueries(nn.Module):
    """From the question, its type, the option and the statement. Apart, "Yes" and "No" are far from each other."""

    def __init__(self, settings: PlusSettings, setup: Setup) -> None:
        super().__init__()
        width = settings.hidden
        self.text = Standardisers(setup.width, "questions", "options", "statements")
        self.dropout = Dropout(settings.text_dropout)
        self.projections = nn.ModuleList(nn.Linear(setup.width, width) for _ in range(3))
        self.guidance = TypeGuidance(setup.type_counts, width, settings)
        self.mix = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.contrast = nn.Linear(width, width, bias=False) if settings.rival_options else None
        self.norm = nn.LayerNorm(width)

    def forward(self, batch: Batch) -> Tensor:
        """[Q, O, W]."""
        questions, options, statements = (
            project(self.dropout(text)) for project, text in zip(self.projections, self.text(batch), strict=True)
        )
        questions = (questions + self.guidance(batch.types))[:, None]
        options = options + statements
        x = questions + options
        x = x + self.mix(torch.cat([x, questions * options], -1))
        if self.contrast:
            x = x + self.contrast(x - batch.mean_option(x))
        return self.norm(x)


class TimeWeightedMatch(nn.Module):
    """The weights start as a mean, and may turn negative, so that they can also measure a change."""

    def __init__(self, settings: PlusSettings, clips: int) -> None:
        super().__init__()
        self.sought = nn.Linear(settings.hidden, settings.hidden)
        self.when = nn.Linear(settings.hidden, clips, bias=False) if settings.time_weights else None
        if self.when:
            nn.init.zeros_(self.when.weight)

    def forward(self, queries: Tensor, clips: Tensor) -> Tensor:
        """[Q, O, W] and [Q, C, W] to [Q, O]."""
        matches = _matches(self.sought(queries), clips)
        return (matches * (1 + 2 * self.when(queries).float()) if self.when else matches).mean(-1)


class AttendedMatch(nn.Module):
    """Finds clips by their content. Each also shows its two neighbours, for what comes before and after."""

    def __init__(self, settings: PlusSettings) -> None:
        super().__init__()
        self.where, self.sought = (nn.Linear(settings.hidden, settings.hidden) for _ in range(2))
        self.context = nn.Linear(2 * settings.hidden, settings.hidden, bias=False) if settings.neighbours else None
        if self.context:
            nn.init.zeros_(self.context.weight)

    def forward(self, queries: Tensor, clips: Tensor) -> Tensor:
        """[Q, O, W] and [Q, C, W] to [Q, O]."""
        if self.context:
            padded = F.pad(clips, (0, 0, 1, 1))
            clips = clips + self.context(torch.cat([padded[:, :-2], padded[:, 2:]], -1))
        return (_matches(self.where(queries), clips).softmax(-1) * _matches(self.sought(queries), clips)).sum(-1)


def _matches(queries: Tensor, clips: Tensor) -> Tensor:
    """[Q, O, C], in float32: close options would tie in bfloat16."""
    with torch.autocast(clips.device.type, enabled=False):
        return queries.float() @ clips.float().mT * clips.shape[-1] ** -0.5
