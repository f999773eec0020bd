"""After DualVGR (Wang, Bao and Xu, 2022): graph attention over clips, in an appearance and a motion stream.

V videos, C clips, K frames a clip, Q questions, O options, D embedding width, W hidden width, H heads.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models import Batch, Setup
from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.baselines.host import Host, HostSettings, MotionFeatures
from qtgvqa.models.layers import OptionScorer
from qtgvqa.models.scaling import Standardiser

_HEADS, _BILINEAR_FACTORS, _HSIC_WEIGHT = 4, 2, 1e-8


class DualVGR(Host):
    training_defaults = {"learning_rate": 1e-3}

    def __init__(self, settings: HostSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        width, hidden = setup.width, settings.hidden
        self.frame_scaler = Standardiser(width)
        self.motion = MotionFeatures(width)
        self.clip_reader = nn.LSTM(width, hidden // 2, batch_first=True, bidirectional=True)
        self.motion_in, self.question_in = nn.Linear(2 * width, hidden), nn.Linear(width, hidden)
        self.streams = nn.ModuleList(_Stream(hidden) for _ in range(2))
        self.bilinear = nn.ModuleList(nn.Linear(hidden, _BILINEAR_FACTORS * hidden) for _ in range(2))
        self.pool = _Pooling(hidden)
        self.scorer = OptionScorer(2 * hidden, width, hidden, settings.dropout)

    def prepare(self, features: TrainingFeatures) -> None:
        super().prepare(features)
        self.frame_scaler.fit(features("frames"))
        self.motion.fit(features)

    def answer(self, batch: Batch, questions: Tensor, options: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast("cuda", enabled=False):  # cuDNN would take float16, whose gradients vanish unscaled
            _, (ends, _) = self.clip_reader(self.frame_scaler(batch.frames).flatten(0, 1))  # [2, V C, W / 2]
        nodes = torch.cat([*ends], -1).unflatten(0, batch.frames.shape[:2]), self.motion_in(self.motion(batch.frames))
        query = self.question_in(questions)  # [Q, W]
        outputs, specific, common = zip(
            *(stream(x.index_select(0, batch.video_of), query) for stream, x in zip(self.streams, nodes, strict=True)),
            strict=True,
        )
        fused = self.bilinear[0](outputs[0]) * self.bilinear[1](outputs[1])
        video = self.pool(fused.unflatten(-1, (_BILINEAR_FACTORS, -1)).sum(-2))  # [Q, W]
        grams = [_gram(F.normalize(_centred(x), dim=-1)) for x in common]
        terms = {
            "agreement": F.mse_loss(grams[0], grams[1]),
            "independence": _HSIC_WEIGHT * (_hsic(specific[0], common[0]) + _hsic(specific[1], common[1])),
        }
        return self.scorer(torch.cat([video, query], -1), options), terms


class _Stream(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.specific = _GraphAttention(width)
        self.common = _GraphAttention(width)
        self.mix = _Pooling(width)

    def forward(self, nodes: Tensor, question: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Nodes [Q, C, W] to the stream's output, and its specific and common parts."""
        gated = nodes * torch.sigmoid(nodes @ self.query(question)[..., None] * nodes.shape[-1] ** -0.5)
        specific = self.specific(gated)
        common = self.common(gated)
        return nodes + self.mix(torch.stack([specific, common], -2)), specific, common


class _GraphAttention(nn.Module):
    """Every clip is a neighbour of every other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        if width % _HEADS:
            raise ValueError(f"{_HEADS} attention heads do not divide a width of {width}")
        self.project = nn.Linear(width, width)
        self.edge = nn.Parameter(torch.randn(_HEADS, width // _HEADS, 2) * (width / _HEADS) ** -0.5)

    def forward(self, nodes: Tensor) -> Tensor:
        x = self.project(nodes).unflatten(-1, (_HEADS, -1)).transpose(1, 2)  # [Q, H, C, W / H]
        source, target = (x @ self.edge).chunk(2, -1)  # [Q, H, C, 1] each
        return F.elu(F.leaky_relu(source + target.mT, 0.2).softmax(-1) @ x).transpose(1, 2).flatten(2)


class _Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.relevance = nn.Sequential(nn.Linear(width, width // 4), nn.Tanh(), nn.Linear(width // 4, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        """[..., n, W] to [..., W]."""
        return (self.relevance(x).softmax(-2) * x).sum(-2)


def _centred(nodes: Tensor) -> Tensor:
    return nodes.float() - nodes.float().mean(1, keepdim=True)


def _gram(nodes: Tensor) -> Tensor:
    return (nodes @ nodes.mT).float()  # [Q, C, C]


def _hsic(first: Tensor, second: Tensor) -> Tensor:
    """The Hilbert-Schmidt independence criterion, with linear kernels."""
    return (_gram(_centred(first)) * _gram(_centred(second))).sum((1, 2)).mean()
