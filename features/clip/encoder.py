"""Streams of frames and sentences to streams of embeddings."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
import open_clip
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtgvqa.features.clip.int8 import DIFFERENCES
from qtgvqa.features.clip.lanes import run_in_lanes
from qtgvqa.features.clip.linear import EXACT, Layers
from qtgvqa.features.clip.other_towers import OtherImageTower, OtherTextTower
from qtgvqa.features.clip.towers import ImageTower, TextTower, has_plain_image_tower, has_plain_text_tower
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.errors import WeightsError

Tag = TypeVar("Tag")
Embeddings = NDArray[np.float16]

# On a CPU the activations should stay in cache; a GPU wants few, large launches.
_FRAMES_PER_BATCH = {"cpu": 32, "cuda": 256}
_FRAMES_PER_RUN = 16  # a clip, by default
_SENTENCES_PER_BATCH = {"cpu": 128, "cuda": 1024}


@dataclass(frozen=True)
class EmbeddedSentences:
    sentences: list[str]
    embeddings: Embeddings  # [sentences, 512]
    was_cut: list[bool]  # longer than the text tower reads


class ClipEncoder:
    def __init__(
        self,
        clip: open_clip.CLIP,
        lanes: Sequence[torch.device],
        dtype: torch.dtype,
        layers: Layers = EXACT,
        architecture: str = ARCHITECTURE,
    ) -> None:
        """`layers` are those of the image tower."""
        self._lanes, self._architecture = lanes, architecture
        self._keeps_videos_apart = layers is DIFFERENCES
        int8 = layers is not EXACT
        config = open_clip.get_model_config(architecture)
        self._has_plain_images = has_plain_image_tower(config)
        self._has_plain_text = has_plain_text_tower(config)
        self._image_tower: Callable[[torch.device], Any] = cache(
            lambda device: (
                ImageTower(clip, device, dtype, layers)
                if self._has_plain_images
                else OtherImageTower(clip, device, dtype)
            )
        )
        # int8 is accurate in the class token alone.
        self._token_tower = (
            cache(lambda: ImageTower(clip, lanes[0], dtype)) if int8 else lambda: self._image_tower(lanes[0])
        )
        text_tower: Any = TextTower if self._has_plain_text else OtherTextTower
        self._text_tower = cache(lambda device: text_tower(clip, device, dtype))
        self.text_precision = str(dtype).removeprefix("torch.")
        self.image_precision = f"int8+{self.text_precision}" if int8 else self.text_precision

    def embed_videos(self, videos: Iterable[tuple[Tag, NDArray[np.uint8]]]) -> Iterator[tuple[Tag, Embeddings]]:
        """Tagged frames [n, 3, 224, 224] to tagged embeddings [n, 512]."""
        expected: deque[tuple[Tag, int]] = deque()

        def frames() -> Iterator[Tensor]:
            for tag, pixels in videos:
                expected.append((tag, len(pixels)))
                yield torch.from_numpy(pixels)

        batch_size = _FRAMES_PER_BATCH[self._lanes[0].type]
        batches = _runs(frames()) if self._keeps_videos_apart else _full_batches(frames(), batch_size)
        rows: list[Embeddings] = []
        for embeddings in run_in_lanes(self._image_tower, self._lanes, batches):
            rows.extend(_checked(embeddings))
            while expected and len(rows) >= expected[0][1]:
                tag, count = expected.popleft()
                yield tag, np.stack(rows[:count])
                del rows[:count]

    @torch.inference_mode()
    def embed_tokens(self, picture: NDArray[np.uint8]) -> Embeddings:
        """[3, 224, 224] to all of its tokens [50, 512], in the text's precision."""
        if not self._has_plain_images:
            raise WeightsError(f"tiles need a vision transformer built as CLIP's is, which {self._architecture} lacks")
        tokens = self._token_tower()(torch.from_numpy(picture)[None].to(self._lanes[0]), all_tokens=True)
        return _checked(tokens[0].half().cpu().numpy())

    @cached_property
    def _tokenizer(self) -> Any:
        return open_clip.get_tokenizer(self._architecture)

    def spare_tokens(self, sentence: str) -> int:
        """Below 0 for a sentence that would be cut."""
        return self._tokenizer.context_length - len(self._tokenizer.encode(sentence, add_special_tokens=True))

    def embed_sentences(self, sentences: Iterable[str]) -> Iterator[EmbeddedSentences]:
        """In alphabetical order, which brings those that share a prefix into one batch."""
        batch_size = _SENTENCES_PER_BATCH[self._lanes[0].type]
        ordered = sorted(sentences)
        tokenizer = self._tokenizer
        expected: deque[tuple[list[str], list[bool]]] = deque()

        def batches() -> Iterator[list[list[int]]]:
            for start in range(0, len(ordered), batch_size):
                texts = ordered[start : start + batch_size]
                whole = [tokenizer.encode(text, add_special_tokens=True) for text in texts]
                expected.append((texts, [len(tokens) > tokenizer.context_length for tokens in whole]))
                if self._has_plain_text:
                    yield [[*tokens[:-1][: tokenizer.context_length - 1], tokens[-1]] for tokens in whole]
                else:
                    yield tokenizer(texts).tolist()

        for embeddings in run_in_lanes(self._text_tower, self._lanes, batches()):
            texts, was_cut = expected.popleft()
            yield EmbeddedSentences(texts, _checked(embeddings), was_cut)


def _runs(videos: Iterable[Tensor]) -> Iterator[Tensor]:
    """Neighbouring frames of one video, in runs of nearly equal length."""
    for frames in videos:
        yield from frames.tensor_split(math.ceil(len(frames) / _FRAMES_PER_RUN))


def _full_batches(videos: Iterable[Tensor], size: int) -> Iterator[Tensor]:
    """They span videos."""
    pieces: list[Tensor] = []
    room = size
    for rest in videos:
        while len(rest) >= room:
            yield torch.cat([*pieces, rest[:room]])
            pieces = []
            rest = rest[room:]
            room = size
        pieces.append(rest)
        room -= len(rest)
    if room < size:
        yield torch.cat(pieces)


def _checked(embeddings: Embeddings) -> Embeddings:
    if not np.isfinite(embeddings).all():
        raise WeightsError("CLIP gave embeddings that are not finite. Check the weights, or try --precision fp32.")
    return embeddings
