"""The trainer's inputs and split, for someone's own training loop. docs/own-loop.md shows how.

C clips, F frames a clip, O options, D embedding width.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.question import Question, type_names
from qtgvqa.pipeline.datasets.splits import SplitRule, read_all_splits, split_questions

AnyPath = str | PathLike[str]
NO_ANSWER = -1
_READS = ("options",)


class Splits(NamedTuple):
    train: "QuestionDataset"
    val: "QuestionDataset | None"
    test: "QuestionDataset | None"


class QuestionDataset(Dataset[dict[str, Tensor]]):
    def __init__(
        self, questions: Sequence[Question], cache: FeatureCache | AnyPath, types: Sequence[str] | None = None
    ) -> None:
        """`types` numbers the question types. A test set needs those of its training set."""
        if not questions:
            raise InputError("a QuestionDataset needs at least one question")
        if len({len(question.options) for question in questions}) > 1:
            raise InputError("these questions are from files with different numbers of options. Give each its dataset.")
        cache = _opened(cache)
        self.questions = covered(Annotations(Path("QUESTIONS"), "", list(questions)), cache, _READS, False).questions
        self.types = list(type_names(questions) if types is None else types)
        self._set = QuestionSet(
            self.questions, Features(self.questions, cache, torch.device("cpu"), _READS), self.types
        )

    @classmethod
    def splits(
        cls,
        train: AnyPath,
        cache: FeatureCache | AnyPath,
        *,
        val: AnyPath | None = None,
        test: AnyPath | None = None,
        columns: NamedColumns | None = None,
        val_share: float = SplitRule().share,
        val_seed: int = SplitRule().seed,
    ) -> Splits:
        """The questions that `train` and `eval` take from these files. All three number the types alike."""
        cache = _opened(cache)
        val_path, test_path = (Path(path) if path else None for path in (val, test))
        files, test_file = read_all_splits(Path(train), val_path, test_path, cache, columns)
        files = [covered(file, cache, _READS, False) for file in files]
        tested = test_file.questions if test_file else []
        trained_on, held_out = split_questions(files, SplitRule(share=val_share, seed=val_seed))
        types = type_names(trained_on)
        others = (cls(questions, cache, types) if questions else None for questions in (held_out, tested))
        return Splits(cls(trained_on, cache, types), *others)

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Tensor]]:
        """A DataLoader takes a whole batch from here, so that each shard is opened once."""
        targets = [self.questions[index].target for index in indices]
        _, batch = self._set.batch(np.array(indices))
        return [
            {
                "frames": batch.frames[video],  # [C, F, D]
                "question": batch.questions[row],  # [D]
                "statements": batch.statements[row] * batch.is_option[row, :, None],  # [O, D]
                "options": batch.options[row] * batch.is_option[row, :, None],  # [O, D]
                "is_option": batch.is_option[row],  # [O]
                "type": batch.types[row],
                "answer": torch.tensor(NO_ANSWER if target is None else target),
            }
            for row, (video, target) in enumerate(zip(batch.video_of.tolist(), targets, strict=True))
        ]


def _opened(cache: FeatureCache | AnyPath) -> FeatureCache:
    return cache if isinstance(cache, FeatureCache) else FeatureCache(cache)
