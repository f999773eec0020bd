"""Questions in batches, grouped by video."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from qtgvqa.models.batch import UNSEEN_TYPE, Batch
from qtgvqa.pipeline.datasets.annotations import Question
from qtgvqa.pipeline.training.features import Features, Rows


class QuestionSet:
    def __init__(self, questions: Sequence[Question], features: Features, type_names: Sequence[str]) -> None:
        self.questions, self._features = questions, features
        self.device, self.width = features.device, features.frames.width
        type_ids = {name.casefold(): index for index, name in enumerate(type_names)}
        text_row = features.text.row_of
        self._videos = np.array([features.frames.row_of[question.video] for question in questions])
        self._question_rows = np.array([text_row[question.text] for question in questions])
        self._statement_rows = np.array(
            [[text_row[text] if text else -1 for text in question.statements] for question in questions]
        )
        self.types = self._tensor([type_ids.get(question.type.casefold(), UNSEEN_TYPE) for question in questions])

    def __len__(self) -> int:
        return len(self.questions)

    def answers(self) -> Tensor:
        return self._tensor([question.answer for question in self.questions])

    def distinct_features(self) -> tuple[Iterator[Tensor], Iterator[Tensor]]:
        """The frames and the statements of these questions, each once, in chunks."""
        statements = np.unique(self._statement_rows[self._statement_rows >= 0])
        return self._features.frames.chunks(np.unique(self._videos)), self._features.text.chunks(statements)

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[tuple[Tensor, Batch]]:
        """Batches of nearly equal size, with their rows. With `rng`, videos and their questions are shuffled."""
        if rng is None:
            order = np.argsort(self._videos, kind="stable")
        else:
            video_ranks = rng.permutation(self._videos.max() + 1)
            order = np.lexsort((rng.random(len(self)), video_ranks[self._videos]))
        for rows in np.array_split(order, self.batch_count(size)):
            yield self._batch(rows)

    def batch_count(self, size: int) -> int:
        return -(-len(self) // size)

    def _batch(self, rows: Rows) -> tuple[Tensor, Batch]:
        videos, video_of = np.unique(self._videos[rows], return_inverse=True)
        features, statement_rows, row_tensor = self._features, self._statement_rows[rows], self._tensor(rows)
        return row_tensor, Batch(
            frames=features.frames[videos].float(),
            frame_indices=features.frame_indices[videos],
            video_of=self._tensor(video_of),
            questions=features.text[self._question_rows[rows]].float(),
            statements=features.text[statement_rows.clip(min=0)].float(),
            is_option=self._tensor(statement_rows >= 0),
            types=self.types[row_tensor],
        )

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self.device)
