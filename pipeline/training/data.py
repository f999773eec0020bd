"""Questions with their features in memory, served in batches grouped by video."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtgvqa.cache import FeatureCache
from qtgvqa.models.batch import UNSEEN_TYPE, Batch
from qtgvqa.pipeline.datasets.annotations import Annotations, Question
from qtgvqa.pipeline.errors import InputError, listing

Rows = NDArray[np.intp]


def require_cached(annotations: Annotations, cache: FeatureCache) -> None:
    """Leaving out what is missing would change the numbers, so it is refused."""
    questions = annotations.questions
    videos = sorted({question.video for question in questions} - cache.videos.keys())
    sentences = sorted(set(_sentences(questions)) - cache.sentences.keys())
    if not videos and not sentences:
        return
    causes = [f"{name}: {cache.failures[name].cause}" if name in cache.failures else name for name in videos]
    kind, missing = ("videos", causes) if videos else ("sentences", sentences)
    raise InputError(
        f"{cache.path} lacks {len(missing):,} {kind} of {annotations.path}:{listing(missing)}\n"
        f"Run `qtgvqa extract --videos DIR --cache {cache.path} --annotations {annotations.path}` (make extract)."
    )


def _sentences(questions: Sequence[Question]) -> list[str]:
    texts = (text for question in questions for text in (question.text, *question.statements) if text)
    return list(dict.fromkeys(texts))


class Features:
    """Each video and sentence of some questions, read once and kept in float16."""

    def __init__(self, questions: Sequence[Question], cache: FeatureCache, device: torch.device) -> None:
        videos = list(dict.fromkeys(question.video for question in questions))
        sentences = _sentences(questions)
        arrays = (
            cache.stacked_frames(videos),
            cache.stacked_frame_indices(videos),
            cache.stacked_text(sentences),
        )
        self.checksum = [zlib.crc32(array.data) for array in arrays]
        self.frames, self.frame_indices, self.text = (torch.from_numpy(array).to(device) for array in arrays)
        self.video_rows = {name: row for row, name in enumerate(videos)}
        self.text_rows = {text: row for row, text in enumerate(sentences)}


class QuestionSet:
    def __init__(self, questions: Sequence[Question], features: Features, type_names: Sequence[str]) -> None:
        self.questions, self._features = questions, features
        self.device = features.frames.device
        type_ids = {name.casefold(): index for index, name in enumerate(type_names)}
        self._videos = np.array([features.video_rows[question.video] for question in questions])
        self._question_rows = self._tensor([features.text_rows[question.text] for question in questions])
        self._statement_rows = self._tensor(
            [[features.text_rows[text] if text else -1 for text in question.statements] for question in questions]
        )
        self.types = self._tensor([type_ids.get(question.type.casefold(), UNSEEN_TYPE) for question in questions])

    def __len__(self) -> int:
        return len(self.questions)

    def answers(self) -> Tensor:
        return self._tensor([question.answer for question in self.questions])

    def distinct_features(self) -> tuple[Tensor, Tensor]:
        """The frames and the statements of these questions, each once. They must lead the features' list."""
        video_count = self._videos.max() + 1
        assert len(np.unique(self._videos)) == video_count
        statements = self._statement_rows[self._statement_rows >= 0].unique()
        return self._features.frames[:video_count], self._features.text[statements]

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[tuple[Tensor, Batch]]:
        """Batches of nearly equal size, with their rows. With `rng`, videos and their questions are shuffled."""
        if rng is None:
            order = np.argsort(self._videos, kind="stable")
        else:
            video_ranks = rng.permutation(len(self._features.frames))
            order = np.lexsort((rng.random(len(self)), video_ranks[self._videos]))
        for rows in np.array_split(order, self.batch_count(size)):
            yield self._batch(rows)

    def batch_count(self, size: int) -> int:
        return -(-len(self) // size)

    def _batch(self, question_rows: Rows) -> tuple[Tensor, Batch]:
        videos, video_of = map(self._tensor, np.unique(self._videos[question_rows], return_inverse=True))
        rows, features = self._tensor(question_rows), self._features
        statement_rows = self._statement_rows[rows]
        return rows, Batch(
            frames=features.frames.index_select(0, videos).float(),
            frame_indices=features.frame_indices[videos],
            video_of=video_of,
            questions=features.text[self._question_rows[rows]].float(),
            statements=features.text[statement_rows.clamp(min=0)].float(),
            is_option=statement_rows >= 0,
            types=self.types[rows],
        )

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self.device)
