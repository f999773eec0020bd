"""Embeds one video and one question as they are asked about, with no cache."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.cache.records import source_stamp
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import Segment
from qtgvqa.features.statements.shortening import shortened
from qtgvqa.features.tiles import tiled_picture
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.sampled import SampledVideo, Selection
from qtgvqa.pipeline.batches.coverage import wordings_read
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.recipe import Recipe
from qtgvqa.pipeline.datasets.annotations import needed_sentences
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.extraction.embedding import load_encoder

if TYPE_CHECKING:
    from qtgvqa.features.clip.encoder import ClipEncoder


@dataclass(frozen=True)
class LiveFeatures:
    """Of a video and of sentences about it. It is a FeatureSource, as a cache is."""

    video: SampledVideo
    frames: NDArray[np.float16]  # [clips, frames a clip, width]
    tiles: NDArray[np.float16] | None
    text: dict[str, NDArray[np.float16]] = field(default_factory=dict)

    def stacked_frames(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.frames for _ in videos])

    def stacked_frame_indices(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.video.indices for _ in videos])

    def stacked_tiles(self, videos: Sequence[str]) -> NDArray:
        return np.array([self.tiles for _ in videos])

    def stacked_text(self, sentences: Sequence[str]) -> NDArray:
        return np.stack([self.text[sentence] for sentence in sentences])

    def without_clip(self, clip: int) -> "LiveFeatures":
        """The mean of the other clips stands in for it, so the video still looks like itself."""
        frames = self.frames.copy()
        frames[clip] = np.delete(self.frames, clip, 0).mean(0, dtype=np.float32)
        return replace(self, frames=frames)


class LiveEmbedder:
    """Keeps CLIP, a decoding process and the latest video's features, for the next question."""

    def __init__(self, recipe: Recipe, reads: Sequence[str], device: torch.device, precision: str) -> None:
        self.recipe = recipe
        self._reads = reads
        self._device = device
        self._precision = precision
        self._latest: dict[object, LiveFeatures] = {}
        self._decoder = DecoderPool([], workers=1)
        weakref.finalize(self, self._decoder.__exit__)

    def embed(self, question: Question, path: Path, segment: Segment | None) -> tuple[Question, LiveFeatures]:
        """The question comes back shortened, if its options need the room."""
        if not path.exists():
            raise InputError(f"{path}: no such file")
        identity = path.resolve(), source_stamp(path), segment
        if identity not in self._latest:
            self._latest = {identity: self._embed_video(path, segment)}
        question = self._fitted(question)
        return question, replace(self._latest[identity], text=self._embed_text(question))

    @cached_property
    def _encoder(self) -> "ClipEncoder":
        return load_encoder(self.recipe.backbone, [self._device], self._precision)

    def _embed_video(self, path: Path, segment: Segment | None) -> LiveFeatures:
        decoding = self._decoder.start((path, Selection(self.recipe.sampling, segment)))
        encoder = self._encoder  # CLIP loads meanwhile
        video = decoding.result()
        if isinstance(video, VideoError):
            raise InputError(f"{path}: {video}")
        if video.bad_packets:
            say(f"{path}: passed over {video.bad_packets} damaged packets")
        [(_, distinct_frames)] = encoder.embed_videos([(None, video.pixels)])
        tiles = None
        if "tiles" in self._reads:
            tiles = encoder.embed_tokens(tiled_picture(video.pixels, video.rows))
        return LiveFeatures(video, distinct_frames[video.rows], tiles)

    def _fitted(self, question: Question) -> Question:
        spare_tokens = self._encoder.spare_tokens
        cut = {text for text in question.statements + question.joined if spare_tokens(text) < 0}
        if not question.is_too_long(cut):
            return question
        say("The question is shortened, so that each option fits into the text tower with it.")
        return replace(question, shortened=shortened(question.text, question.options, spare_tokens))

    def _embed_text(self, question: Question) -> dict[str, NDArray[np.float16]]:
        sentences = needed_sentences([question], wordings_read(self._reads))
        batches = list(self._encoder.embed_sentences(sentences))
        if cut := sum(sum(batch.was_cut) for batch in batches):
            say(f"{cut} sentences are cut to fit the text tower.")
        return {text: row for batch in batches for text, row in zip(batch.sentences, batch.embeddings, strict=True)}
