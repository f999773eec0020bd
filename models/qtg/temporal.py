"""The temporal autoregression module (Eq. 8): the frame encoder, and the decoder of its two tasks.

V videos, C clips, K frames a clip, T = C K frames, D embedding width.
"""

import torch
from torch import Tensor, nn

from qtgvqa.models.layers import Attention, FeedForward, sinusoidal_positions
from qtgvqa.models.losses import reconstruction_loss


class FrameEncoder(nn.Module):
    """Shared by scoring and both tasks, which is how the tasks can help the answers."""

    def __init__(
        self, width: int, heads: int, feedforward: int, dropout: float, position_scale: float, keeps_frames: bool
    ) -> None:
        """With `keeps_frames`, it starts as the identity, and position codes enter its branches but not its output."""
        super().__init__()
        self.position_scale, self.keeps_frames = position_scale, keeps_frames
        self.attention = Attention(width, heads, dropout)
        self.feedforward = FeedForward(width, feedforward, dropout)
        self.norm = nn.LayerNorm(width)
        if keeps_frames:
            self.attention.start_as_identity()
            self.feedforward.start_as_identity()

    def forward(self, frames: Tensor, is_causal: bool = False) -> Tensor:
        """[V, T, D] to [V, T, D]."""
        positions = self.positions(frames)
        encoded = self.feedforward(self.attention(frames + positions, is_causal=is_causal))
        return self.norm(encoded - positions if self.keeps_frames else encoded)

    def with_positions(self, encoded: Tensor) -> Tensor:
        """Its output [V, T, D], for a decoder that must tell the frames' places."""
        return encoded + self.positions(encoded) if self.keeps_frames else encoded

    def positions(self, frames: Tensor) -> Tensor:
        """[T, D]."""
        return self.position_scale * sinusoidal_positions(frames.shape[1], frames.shape[2], frames.device)


class FrameDecoder(nn.Module):
    """f_d of Eq. 8."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = Attention(width, heads, dropout)
        self.cross_attention = Attention(width, heads, dropout)
        self.feedforward = FeedForward(width, feedforward, dropout)
        self.condition_norm = nn.LayerNorm(width)

    def forward(
        self, queries: Tensor, positions: Tensor, encoded: Tensor, condition: Tensor, is_causal: bool = False
    ) -> Tensor:
        """Queries [V, L, D] read the condition [V, D], at source 0, and the encoded frames [V, S, D] after it."""
        memory = torch.cat([self.condition_norm(condition)[:, None], encoded], 1)
        x = self.self_attention(queries + positions, is_causal=is_causal)
        # The position codes are taken out again, since the frames to predict carry none.
        return self.feedforward(self.cross_attention(x, memory, is_causal=is_causal)) - positions


class NextFrameTask(nn.Module):
    """Eq. 8, first line: frame t from the frames before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.start_token = nn.Parameter(torch.zeros(width))

    def forward(self, encoder: FrameEncoder, decoder: FrameDecoder, frames: Tensor, condition: Tensor) -> Tensor:
        """Frames [V, T, D] to their predictions [V, T, D]."""
        past = frames[:, :-1]
        shifted = torch.cat([self.start_token.expand(len(frames), 1, -1), past], 1)
        # Behind the condition, encoded frame t is source t + 1, so causal query t reaches frame t - 1 at most.
        encoded = encoder.with_positions(encoder(past, is_causal=True))
        return decoder(shifted, encoder.positions(frames), encoded, condition, is_causal=True)

    def loss(
        self, encoder: FrameEncoder, decoder: FrameDecoder, frames: Tensor, indices: Tensor, condition: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss, and beside it the error of copying the previous frame."""
        predicted = self(encoder, decoder, frames, condition)[:, 1:]
        target = frames[:, 1:]
        counts = is_new(indices)
        return reconstruction_loss(predicted, target, counts), reconstruction_loss(frames[:, :-1], target, counts)


class MaskedFramesTask(nn.Module):
    """Eq. 8, second line: hidden clips from the frames around them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(torch.zeros(width))

    def forward(
        self,
        encoder: FrameEncoder,
        decoder: FrameDecoder,
        frames: Tensor,  # [V, T, D]
        indices: Tensor,  # [V, T]
        condition: Tensor,  # [V, D]
        targets: Tensor,  # [V, M], the positions to predict
    ) -> Tensor:
        """Predictions [V, M, D], made with the targets and their copies in overlapping clips hidden."""
        is_hidden = (indices[:, :, None] == indices.gather(1, targets)[:, None]).any(-1)  # [V, T]
        encoded = encoder.with_positions(encoder(torch.where(is_hidden[..., None], self.mask_token, frames)))
        return decoder(self.mask_token, encoder.positions(frames)[targets], encoded, condition)

    def loss(
        self,
        encoder: FrameEncoder,
        decoder: FrameDecoder,
        frames: Tensor,
        indices: Tensor,
        condition: Tensor,
        clips: int,
    ) -> Tensor:
        targets, counts = draw_clips(len(frames), clips, frames.shape[1] // clips, frames.device)
        predicted = self(encoder, decoder, frames, indices, condition, targets)
        return reconstruction_loss(predicted, frames.take_along_dim(targets[..., None], 1), counts)


def is_new(indices: Tensor) -> Tensor:
    """[V, T - 1]: which frames after the first are not a copy of an earlier one, and so worth predicting."""
    return indices[:, 1:] > indices[:, :-1].cummax(1).values


def draw_clips(videos: int, clips: int, clip_length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The positions [V, 2 K] of one or two clips of each video, and which of them count [V, 2 K].

    A single clip is listed twice and counted once, which keeps the shapes fixed.
    """
    pairs = torch.rand(videos, clips, device=device).argsort(1)[:, :2]  # [V, 2]
    counts = torch.rand(videos, 2, device=device) < 0.5
    counts[:, 0].fill_(True)
    chosen = torch.where(counts, pairs, pairs[:, :1])
    positions = chosen[..., None] * clip_length + torch.arange(clip_length, device=device)
    return positions.flatten(1), counts.repeat_interleave(clip_length, 1)
