"""Questions in batches, grouped by video."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from qtgvqa.models.batch import UNSEEN_TYPE, Batch, Wording
from qtgvqa.models.transfer import to_device
from qtgvqa.pipeline.batches.feature_tables import Features, Rows
from qtgvqa.pipeline.datasets.question import Question, group_numbers

_FEWEST_GROUPS_FOR_FOLDS = 6


class QuestionSet:
    def __init__(self, questions: Sequence[Question], features: Features, type_names: Sequence[str]) -> None:
        self.questions = questions
        self._features = features
        self.device = features.device
        self.width = features.frames.width
        type_ids = {name.casefold(): index for index, name in enumerate(type_names)}
        text_row = features.text.row_of
        self._videos = np.array([features.frames.row_of[question.video] for question in questions])
        self._question_rows = np.array([text_row[question.text] for question in questions])
        self._option_rows = {  # [questions, options], with -1 for a blank
            name: np.array([[text_row.get(text, -1) for text in question.offered(name)] for question in questions])
            for name in features.wordings
        }
        self._wordings = [
            Wording(q.text, q.worded_options, q.offered("statements"), q.keeps_options_whole) for q in questions
        ]
        self._footage = _fold_units(questions)
        self.types = self._tensor([type_ids.get(question.type.casefold(), UNSEEN_TYPE) for question in questions])

    def __len__(self) -> int:
        return len(self.questions)

    def answers(self) -> Tensor:
        return self._tensor([question.target for question in self.questions])

    def distinct(self, name: str) -> Iterator[Tensor]:
        """The values of a field of Batch in these questions, each once, in chunks."""
        if name in ("frames", "tiles"):
            return getattr(self._features, name).chunks(np.unique(self._videos))
        rows = self._question_rows if name == "questions" else self._option_rows[name]
        return self._features.text.chunks(np.unique(rows[rows >= 0]))

    def typed_questions(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each question's embedding and type, in chunks."""
        order = np.argsort(self._question_rows, kind="stable")
        done = 0
        for chunk in self._features.text.chunks(self._question_rows[order]):
            yield chunk, self.types[self._tensor(order[done : done + len(chunk)])]
            done += len(chunk)

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[tuple[Tensor, Batch]]:
        """Batches of nearly equal size, with their rows. With `rng`, videos and their questions are shuffled."""
        if rng is None:
            order = np.argsort(self._videos, kind="stable")
        else:
            video_ranks = rng.permutation(self._videos.max() + 1)
            order = np.lexsort((rng.random(len(self)), video_ranks[self._videos]))
        for rows in np.array_split(order, self.batch_count(size)):
            yield self.batch(rows)

    def batch_count(self, size: int) -> int:
        return math.ceil(len(self) / size)

    def batch(self, rows: Rows) -> tuple[Tensor, Batch]:
        videos, video_of = np.unique(self._videos[rows], return_inverse=True)
        features = self._features
        row_tensor = self._tensor(rows)
        read = {name: features.text[table[rows].clip(min=0)].float() for name, table in self._option_rows.items()}
        if features.tiles:
            read["tiles"] = features.tiles[videos].float()
        return row_tensor, Batch(
            frames=features.frames[videos].float(),
            frame_indices=features.frame_indices[videos],
            video_of=self._tensor(video_of),
            questions=features.text[self._question_rows[rows]].float(),
            is_option=self._tensor(self._option_rows["statements"][rows] >= 0),
            types=self.types[row_tensor],
            wordings=[self._wordings[row] for row in rows],
            footage=self._footage[rows].tolist(),
            **read,
        )

    def _tensor(self, values: object) -> Tensor:
        return to_device(values, self.device)


def _fold_units(questions: Sequence[Question]) -> Rows:
    """A model that leaves out a share of the units would have nothing left of one or two groups."""
    numbers = group_numbers(questions)
    if numbers.max() + 1 >= _FEWEST_GROUPS_FOR_FOLDS:
        return numbers
    return group_numbers([replace(question, group="") for question in questions])
