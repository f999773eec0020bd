"""Embeds videos and questions as they are asked about, with no cache."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.features.digests import source_stamp
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import Segment
from qtgvqa.features.statements.shortening import shortened
from qtgvqa.features.tiles import tiled_picture
from qtgvqa.features.video.pool import DecoderPool, Outcome
from qtgvqa.features.video.sampled import Pixels, SampledVideo, Selection
from qtgvqa.pipeline.batches.coverage import wordings_read
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import decoder_count
from qtgvqa.pipeline.common.recipe import Recipe
from qtgvqa.pipeline.datasets.annotations import needed_sentences
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.extraction.embedding import load_encoder

if TYPE_CHECKING:
    from qtgvqa.features.clip.encoder import ClipEncoder

Source = tuple[Path, Segment | None]
TextFeatures = dict[str, NDArray[np.float16]]


@dataclass(frozen=True)
class LiveFeatures:
    """Of a video and of sentences about it. It is a FeatureSource, as a cache is."""

    video: SampledVideo
    frames: NDArray[np.float16]  # [clips, frames a clip, width]
    tiles: NDArray[np.float16] | None
    text: TextFeatures = field(default_factory=dict)

    def stacked_frames(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.frames for _ in videos])

    def stacked_frame_indices(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.video.indices for _ in videos])

    def stacked_tiles(self, videos: Sequence[str]) -> NDArray:
        return np.array([self.tiles for _ in videos])

    def stacked_text(self, sentences: Sequence[str]) -> NDArray:
        return np.stack([self.text[sentence] for sentence in sentences])


class LiveEmbedder:
    """Keeps CLIP, a decoding process and the latest video's features, for the next question."""

    def __init__(self, recipe: Recipe, reads: Sequence[str], device: torch.device, precision: str) -> None:
        self._backbone = recipe.backbone
        self._sampling = recipe.sampling
        self._reads = reads
        self._device = device
        self._precision = precision
        self._latest: dict[object, LiveFeatures] = {}
        self._decoder = DecoderPool([], workers=1)
        weakref.finalize(self, self._decoder.__exit__)

    def embed_video(self, path: Path, segment: Segment | None) -> LiveFeatures:
        if not path.exists():
            raise InputError(f"{path}: no such file")
        identity = path.resolve(), source_stamp(path), segment
        if identity not in self._latest:
            decoding = self._decoder.start((path, Selection(self._sampling, segment)))
            outcomes = (((path, segment), future.result()) for future in [decoding])  # CLIP loads before the wait
            failures: dict[Source, str] = {}
            embedded = dict(self._embedded(outcomes, failures))
            if failures:
                raise InputError(f"{path}: {failures[path, segment]}")
            self._latest = {identity: embedded[path, segment]}
        return self._latest[identity]

    @contextmanager
    def embedding(
        self, sources: Sequence[Source], failures: dict[Source, str]
    ) -> Iterator[Iterator[tuple[Source, LiveFeatures]]]:
        """Many videos, as extraction takes them. Those that cannot be read are entered in `failures`."""
        orders = [(path, Selection(self._sampling, segment)) for path, segment in sources]
        with DecoderPool(orders, decoder_count([self._device])) as pool:
            yield self._embedded(((sources[position], outcome) for position, outcome in pool), failures)

    def embed_text(self, questions: Sequence[Question]) -> tuple[list[Question], TextFeatures]:
        """A question comes back shortened, if its options need the room."""
        spare_tokens = self._encoder.spare_tokens
        sentences = needed_sentences(questions, ("statements", "joined"))
        too_long = {text for text in sentences if spare_tokens(text) < 0}
        fitted = [
            replace(q, shortened=shortened(q.text, q.options, spare_tokens)) if q.is_too_long(too_long) else q
            for q in questions
        ]
        if count := sum(question.shortened is not None for question in fitted):
            say(f"{count:,} questions are shortened, so that each option fits into the text tower with its question.")
        batches = list(self._encoder.embed_sentences(needed_sentences(fitted, wordings_read(self._reads))))
        if cut := sum(sum(batch.was_cut) for batch in batches):
            say(f"{cut:,} sentences are cut to fit the text tower.")
        text = {text: row for batch in batches for text, row in zip(batch.sentences, batch.embeddings, strict=True)}
        return fitted, text

    @cached_property
    def _encoder(self) -> "ClipEncoder":
        return load_encoder(self._backbone, [self._device], self._precision)

    def _embedded(
        self, outcomes: Iterable[tuple[Source, Outcome]], failures: dict[Source, str]
    ) -> Iterator[tuple[Source, LiveFeatures]]:
        def readable() -> Iterator[tuple[tuple[Source, SampledVideo, NDArray | None], Pixels]]:
            for source, video in outcomes:
                if isinstance(video, VideoError):
                    failures[source] = str(video)
                    continue
                if video.bad_packets:
                    say(f"{source[0]}: passed over {video.bad_packets} damaged packets")
                tiles = None
                if "tiles" in self._reads:
                    tiles = self._encoder.embed_tokens(tiled_picture(video.pixels, video.rows))
                yield (source, video, tiles), video.pixels

        for (source, video, tiles), distinct_frames in self._encoder.embed_videos(readable()):
            yield source, LiveFeatures(video, distinct_frames[video.rows], tiles)
