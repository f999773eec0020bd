"""Transformer parts. Dropout acts on each residual branch, and each branch starts with a LayerNorm.

B sequences, L queries, S sources, W width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def sinusoidal_positions(length: int, width: int, device: torch.device) -> Tensor:
    """[length, width]."""
    rates = 10_000 ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Dropout(nn.Dropout):
    """On a CPU, torch draws a random number for each element; 16 bits are enough, and three times as quick."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        is_kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.p * 2**16) - 2**15
        return x * is_kept / (1 - self.p)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"{heads} attention heads do not divide a width of {width}")
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        for projection in (self.query, self.key_value):
            nn.init.normal_(projection.weight, std=width**-0.5)

    def start_as_identity(self) -> None:
        _zero(self.out)

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        *,
        memory_of: Tensor | None = None,
        is_causal: bool = False,
        averages_queries: bool = False,
    ) -> Tensor:
        """x [B, L, W] attends to itself, or to memory [B, S, W]. Causal: query i sees sources 0 to i.

        With `memory_of` [B], several sequences share a row of the memory, which is projected only once.
        `averages_queries` gives the mean of the outputs [B, 1, W], without computing each.
        """
        normed = self.norm(x)
        key_value = self.key_value(normed if memory is None else memory)
        if memory_of is not None:
            key_value = key_value.index_select(0, memory_of)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # [B, heads, L or S, W / heads]
            for part in (self.query(normed), *key_value.chunk(2, -1))
        )
        if averages_queries:
            x = x.mean(1, keepdim=True)
            mixed = _attention_weights(query, key, is_causal).mean(-2, keepdim=True) @ value
        elif query.is_cpu:  # at 128 frames, torch's fused CPU attention takes four times as long in training
            mixed = _attention_weights(query, key, is_causal) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
        return x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2)))


def _attention_weights(query: Tensor, key: Tensor, is_causal: bool) -> Tensor:
    """[B, heads, L, S]."""
    logits = (query * query.shape[-1] ** -0.5) @ key.mT
    if is_causal:
        logits += logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
    return logits.softmax(-1)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, width),
            Dropout(dropout),
        )

    def start_as_identity(self) -> None:
        _zero(self.branch[-2])

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def _zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


class OptionScorer(nn.Module):
    """An MLP over a question's context, an option, and their product."""

    def __init__(self, context_width: int, option_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.context_in = nn.Sequential(nn.Linear(context_width, width), nn.LayerNorm(width))
        self.option_in = nn.Sequential(nn.Linear(option_width, width), nn.LayerNorm(width))
        self.mlp = nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), Dropout(dropout))
        self.out = nn.Linear(width, 1, bias=False)

    def forward(self, context: Tensor, options: Tensor) -> Tensor:
        """[questions, context width] and [questions, options, option width] to [questions, options]."""
        context, options = torch.broadcast_tensors(self.context_in(context)[:, None], self.option_in(options))
        hidden = self.mlp(torch.cat([context, options, context * options], -1))
        return (hidden.float() * self.out.weight).sum(-1)  # in float32, so that close scores do not tie
