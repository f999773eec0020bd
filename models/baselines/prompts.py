"""The baselines that give the text tower learned vectors as words."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Setup, bounded
from qtgvqa.models.baselines.matching import Adapter, cosine_scores, mean_frames
from qtgvqa.models.baselines.text_tower import TunedText
from qtgvqa.models.batch import Batch, Wording


class PromptAdd(TunedText):
    """Prompt tuning (Jia et al., 2022): the vectors stand in front of the statement."""

    @dataclass(frozen=True)
    class Settings:
        prompt_length: int = bounded(4, 1, 32)

    training_defaults = {"learning_rate": 1e-1, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.prompt = nn.Parameter(0.02 * torch.randn(settings.prompt_length, self.tower.positions.shape[1]))

    def learned_words(self) -> Tensor:
        return self.prompt

    def tokens(self, wording: Wording, option: int) -> list[int]:
        return [*(-1 - row for row in range(len(self.prompt))), *super().tokens(wording, option)]


class PromptChangePlain(TunedText):
    """Prompt learning (Zhou et al., 2022): they replace the words of "the question is Q the answer is A"."""

    training_defaults = {"learning_rate": 1e-2, "epochs": 10}

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        before, between = map(self.tokenizer.encode, ("the question is", "the answer is"))
        self.prompt = nn.Parameter(self.word_vectors(before + between))
        slots = [-1 - row for row in range(len(self.prompt))]
        self._before, self._between = slots[: len(before)], slots[len(before) :]

    def learned_words(self) -> Tensor:
        return self.prompt

    def tokens(self, wording: Wording, option: int) -> list[int]:
        question, answer = map(self.tokenizer.encode, (wording.question, wording.options[option]))
        if not wording.keeps_options_whole:
            question = question[: max(self.room - len(self.prompt) - len(answer), self.room // 3)]
        return [*self._before, *question, *self._between, *answer]


class PromptChange(PromptChangePlain):
    """With adapter heads on both embeddings."""

    @dataclass(frozen=True)
    class Settings:
        bottleneck: int = bounded(128, 1, 8192)

    training_defaults = {"learning_rate": 1e-3, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.video_adapter = Adapter(setup.width, settings.bottleneck)
        self.text_adapter = Adapter(setup.width, settings.bottleneck)

    def score(self, batch: Batch) -> Tensor:
        return cosine_scores(self.video_adapter(mean_frames(batch)), self.text_adapter(self.embed_options(batch)))
