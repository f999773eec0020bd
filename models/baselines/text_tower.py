"""What the models that tune CLIP's text tower share. The image tower stays frozen, in the cache.

S distinct sentences, L tokens, W the tower's width, Q questions, O options, D embedding width.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Model, Setup
from qtgvqa.models.baselines.matching import cosine_scores, mean_frames
from qtgvqa.models.batch import Batch, Wording
from qtgvqa.models.transfer import to_device

_SENTENCES_PER_PASS = 128  # of like length, so that little is padding


class TunableTower(nn.Module):
    """open_clip's own modules, run up to the longest sentence and not to 77 tokens."""

    def __init__(self, clip: Any) -> None:
        super().__init__()
        self.vocabulary = clip.token_embedding
        self.positions = clip.positional_embedding
        self.blocks = clip.transformer.resblocks
        self.norm = clip.ln_final
        self.projection = clip.text_projection

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        """Word vectors [S, L, W], and the lengths [S] up to end-of-text, to [S, D]."""
        length = words.shape[1]
        x = words + self.positions[:length]
        causal = words.new_full((length, length), -torch.inf).triu(1)
        for block in self.blocks:
            x = block(x, attn_mask=causal)
        with torch.autocast(x.device.type, enabled=False):
            return self.norm(x[torch.arange(len(x), device=x.device), lengths - 1].float()) @ self.projection


class TunedText(Model):
    """The tower starts frozen. A subclass frees some of it, adds to it, or changes what it reads."""

    needs_text_tower = True

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.tower = TunableTower(setup.clip).requires_grad_(False)
        self.tokenizer = setup.tokenizer
        self.room = len(self.tower.positions) - 2  # for tokens between start-of-text and end-of-text

    def tokens(self, wording: Wording, option: int) -> list[int]:
        """An option's sentence. Token -1 - k stands for row k of `learned_words`."""
        return self.tokenizer.encode(wording.statements[option])

    def learned_words(self) -> Tensor | None:
        return None

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(mean_frames(batch), self.embed_options(batch))

    def embed_options(self, batch: Batch) -> Tensor:
        """[Q, O, D], with each distinct sentence encoded once."""
        sentences = [self._fitted_tokens(wording) for wording in batch.wordings]
        distinct = sorted(
            {tokens for row in sentences for tokens in row if tokens is not None}, key=lambda s: (len(s), s)
        )
        passes = range(0, len(distinct), _SENTENCES_PER_PASS)
        embeddings = torch.cat([self._encode(distinct[at : at + _SENTENCES_PER_PASS]) for at in passes])
        row_of: dict[object, int] = {tokens: row for row, tokens in enumerate(distinct)}
        rows = to_device([[row_of.get(tokens, 0) for tokens in row] for row in sentences], embeddings.device)
        return embeddings.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def _fitted_tokens(self, wording: Wording) -> list[tuple[int, ...] | None]:
        """Each option's sentence. Where one is too long, words go from the middle of the opening that all share."""
        sentences = {at: self.tokens(wording, at) for at, text in enumerate(wording.statements) if text}
        excess = max(map(len, sentences.values())) - self.room
        if excess > 0 and wording.keeps_options_whole:
            opening = takewhile(lambda column: len(set(column)) == 1, zip(*sentences.values(), strict=False))
            words = [place for place, column in enumerate(opening) if column[0] >= 0]
            first = max(0, (len(words) - excess) // 2)
            dropped = set(words[first : first + excess])
            for at, tokens in sentences.items():
                sentences[at] = [token for place, token in enumerate(tokens) if place not in dropped]
        return [tuple(sentences[at][: self.room]) if at in sentences else None for at in range(len(wording.options))]

    def _encode(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        start, end = self.tokenizer.sot_token_id, self.tokenizer.eot_token_id
        device = self.tower.positions.device
        longest = max(map(len, sentences))
        tokens = to_device([[start, *s, *[end] * (1 + longest - len(s))] for s in sentences], device)  # [S, L]
        words = self.tower.vocabulary(tokens.clamp(min=0))
        if (learned := self.learned_words()) is not None:
            words = torch.where(
                tokens[..., None] < 0, nn.functional.embedding((-1 - tokens).clamp(min=0), learned), words
            )
        return self.tower(words, to_device([len(s) + 2 for s in sentences], device))

    def word_vectors(self, tokens: Sequence[int]) -> Tensor:
        """[tokens, W], as a start for learned words."""
        return self.tower.vocabulary.weight[list(tokens)].detach().clone()
