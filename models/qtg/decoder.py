"""The type-guided decoder (Eq. 6 and 7).

V videos, T frames, Q questions, O options, D embedding width, W decoder width.
"""

from torch import Tensor, nn

from qtgvqa.models.layers import Attention, FeedForward


class TypeGuidedDecoder(nn.Module):
    """Each option attends, on its own, over the frames of its question's video."""

    def __init__(self, embedding_width: int, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.frames_in = nn.Sequential(nn.Linear(embedding_width, width), nn.LayerNorm(width))
        self.options_in = nn.Sequential(nn.LayerNorm(embedding_width), nn.Linear(embedding_width, width))
        self.attentions = nn.ModuleList(Attention(width, heads, dropout) for _ in range(layers))
        self.feedforwards = nn.ModuleList(FeedForward(width, 4 * width, dropout) for _ in range(layers))
        # A bias here would raise all options' scores alike, and so never learn.
        self.projection = nn.Sequential(nn.LayerNorm(width, bias=False), nn.Linear(width, embedding_width, bias=False))

    def start_at_zero(self) -> None:
        nn.init.zeros_(self.projection.get_parameter("1.weight"))

    def forward(self, queries: Tensor, frames: Tensor, video_of: Tensor) -> Tensor:
        """Queries [Q, O, D], each a statement plus w_q e_q, and frames [V, T, D] to [Q, O, D]."""
        memory = self.frames_in(frames)  # [V, T, W]
        x = self.options_in(queries)  # [Q, O, W]
        for attention, feedforward in zip(self.attentions, self.feedforwards, strict=True):
            x = feedforward(attention(x, memory, memory_of=video_of))  # Eq. 6
        return self.projection(x)  # Eq. 7
