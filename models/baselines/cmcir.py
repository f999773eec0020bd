"""After CMCIR (Liu, Li and Lin, 2023): a plain branch, and one with a front-door step over a dictionary of clips.

V videos, C clips, Q questions, O options, D embedding width, W hidden width, M centroids.
"""

import torch
from torch import Tensor, nn

from qtgvqa.models import Batch, Setup
from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.baselines.host import Host, HostSettings, MotionFeatures
from qtgvqa.models.layers import Attention, FeedForward, OptionScorer, sinusoidal_positions
from qtgvqa.models.scaling import Standardiser

_CENTROIDS, _KMEANS_ROUNDS, _LAYERS, _HEADS = 512, 15, 3, 8
_TEXT_TOKENS = 4  # learned views of the question, in place of the original's question, subject, relation and object


class CMCIR(Host):
    training_defaults = {"learning_rate": 1e-3}

    def __init__(self, settings: HostSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width, hidden = setup.width, settings.hidden
        self.frame_scaler = Standardiser(width)
        self.motion = MotionFeatures(width)
        self.question_in = nn.Linear(width, _TEXT_TOKENS * hidden)
        self.appearance_stream = _Stream(width, hidden, settings.dropout)
        self.motion_stream = _Stream(2 * width, hidden, settings.dropout)
        self.scorer = OptionScorer(5 * hidden, width, hidden, settings.dropout)

    def prepare(self, features: TrainingFeatures) -> None:
        super().prepare(features)
        self.frame_scaler.fit(features("frames"))
        self.motion.fit(features)
        clips = zip(*(self._clips(frames.float()) for frames in features("frames")), strict=True)
        for stream, chunks in zip((self.appearance_stream, self.motion_stream), clips, strict=True):
            stream.centroids.copy_(k_means(torch.cat(chunks).flatten(0, 1), _CENTROIDS))

    def answer(self, batch: Batch, questions: Tensor, options: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        text = self.question_in(questions).unflatten(-1, (_TEXT_TOKENS, -1))  # [Q, 4, W]
        appearance, motion = self._clips(batch.frames)
        found = (
            self.appearance_stream(appearance, text, batch.video_of),
            self.motion_stream(motion, text, batch.video_of),
        )
        return self.scorer(torch.cat([*found, text.mean(1)], -1), options), {}

    def _clips(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.frame_scaler(frames.mean(2)), self.motion(frames)


class _Stream(nn.Module):
    def __init__(self, input_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.centroids = nn.Buffer(torch.zeros(_CENTROIDS, input_width))
        self.clips_in = nn.Linear(input_width, width)
        self.join = nn.Linear(3 * width, width)
        self.to_centroids, self.to_self, self.from_centroids = (Attention(width, _HEADS, dropout) for _ in range(3))
        self.text_layers = nn.ModuleList(Attention(width, _HEADS, dropout) for _ in range(_LAYERS))
        self.clip_layers = nn.ModuleList(Attention(width, _HEADS, dropout) for _ in range(_LAYERS))
        self.feedforwards = nn.ModuleList(FeedForward(width, width, dropout) for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, width)
        self.pooling_query = nn.Linear(width, width)

    def forward(self, clips: Tensor, text: Tensor, video_of: Tensor) -> Tensor:
        """Clips [V, C, input width] and text [Q, 4, W] to both branches' findings [Q, 2 W]."""
        plain = self.clips_in(clips)
        branches = torch.cat([x.index_select(0, video_of) for x in (plain, self._front_door(plain))])  # [2 Q, C, W]
        x = branches + sinusoidal_positions(plain.shape[1], plain.shape[2], plain.device)
        text = text.repeat(2, 1, 1)
        for to_clips, to_text, feedforward in zip(self.text_layers, self.clip_layers, self.feedforwards, strict=True):
            text = to_clips(text, x)
            x = feedforward(to_text(x, text))
        summary = text.mean(1, keepdim=True)  # [2 Q, 1, W]
        x = self.norm(x) * torch.sigmoid(self.gate(summary))
        pooled = (self.pooling_query(summary) @ x.mT * x.shape[-1] ** -0.5).softmax(-1) @ x
        return torch.cat(pooled[:, 0].chunk(2), -1)

    def _front_door(self, clips: Tensor) -> Tensor:
        """[V, C, W] to [V, C, W]."""
        centroids = self.clips_in(self.centroids)[None]  # [1, M, W]
        known = self.to_centroids(clips.flatten(0, 1)[None], centroids).view_as(clips)
        recalled = self.from_centroids(centroids, clips, averages_queries=True)  # [V, 1, W]
        return self.join(torch.cat([known, self.to_self(clips), recalled.expand_as(clips)], -1))


def k_means(points: Tensor, count: int) -> Tensor:
    """[n, D] to centroids [count, D]. With fewer points than that, some centroids are equal."""
    centroids = points[torch.randperm(len(points))[torch.arange(count) % len(points)]]
    for _ in range(_KMEANS_ROUNDS):
        nearest = torch.cat([torch.cdist(chunk, centroids).argmin(1) for chunk in points.split(8192)])
        sizes = nearest.bincount(minlength=count)[:, None]
        centroids = torch.where(
            sizes > 0, torch.zeros_like(centroids).index_add_(0, nearest, points) / sizes, centroids
        )
    return centroids
