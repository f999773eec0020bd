"""Answers a question about a video that no cache holds, with a finished run."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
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
from qtgvqa.models.type_predictor import predict_types
from qtgvqa.pipeline.datasets.annotations import needed_sentences
from qtgvqa.pipeline.datasets.columns import MAX_OPTIONS, single_spaced
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.table import MAX_CELL_CHARACTERS
from qtgvqa.pipeline.datasets.types import tidy_type
from qtgvqa.pipeline.embedding import load_encoder
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.hardware import choose_devices, explaining_lack_of_memory
from qtgvqa.pipeline.progress import say
from qtgvqa.pipeline.recipe import recipe_of
from qtgvqa.pipeline.training.calibration import log_odds, probabilities
from qtgvqa.pipeline.training.coverage import wordings_read
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.finished_run import FinishedRun
from qtgvqa.pipeline.training.loop import score_questions

if TYPE_CHECKING:
    from qtgvqa.features.clip.encoder import ClipEncoder

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class Answer:
    question: str
    options: list[str]
    probabilities: list[float]
    index: int
    type: str
    type_is_predicted: bool
    is_calibrated: bool
    clip_effects: list[float] | None = None  # how far the answer's log-odds fall without each clip

    @property
    def answer(self) -> str:
        return self.options[self.index]


@dataclass(frozen=True)
class _SeenVideo:
    identity: object
    sampled: SampledVideo
    frames: NDArray[np.float16]  # [clips, frames a clip, width]
    tiles: NDArray[np.float16] | None


@dataclass(frozen=True)
class _Embedded:
    """Stands in for a cache. A video's name is its place in `versions`."""

    versions: list[NDArray[np.float16]]
    seen: _SeenVideo
    text: dict[str, NDArray[np.float16]]

    def stacked_frames(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.versions[int(name)] for name in videos])

    def stacked_frame_indices(self, videos: Sequence[str]) -> NDArray:
        return np.stack([self.seen.sampled.indices] * len(videos))

    def stacked_text(self, sentences: Sequence[str]) -> NDArray:
        return np.stack([self.text[sentence] for sentence in sentences])

    def stacked_tiles(self, videos: Sequence[str]) -> NDArray:
        return np.array([self.seen.tiles] * len(videos))


class Answerer:
    """Keeps the model, CLIP, a decoding process and the latest video's features, for the next question."""

    def __init__(
        self,
        run: AnyPath,
        *,
        device: str = "auto",
        precision: str = "auto",
        weights: AnyPath | None = None,
        model: str | None = None,
    ) -> None:
        """`precision` is CLIP's, as in extraction."""
        self._run, self._precision = FinishedRun(Path(run), model), precision
        self._devices = choose_devices(device, most=1)
        weights = Path(weights) if weights else None
        self._recipe = recipe_of(self._run.manifest["cache"]["fingerprint"], weights)
        self._model = self._run.load_model(weights).to(self._devices[0])
        self._decoder = DecoderPool([], workers=1)
        self._seen: _SeenVideo | None = None
        weakref.finalize(self, self._decoder.__exit__)
        for caveat in self._run.caveats:
            say(caveat)

    @explaining_lack_of_memory("Close other programs")
    def ask(
        self,
        video: AnyPath,
        question: str,
        options: Sequence[str],
        type: str | None = None,
        *,
        segment: tuple[float, float] | None = None,
        strip: AnyPath | None = None,
    ) -> Answer:
        """`segment` is a start and an end in seconds. `strip` names a picture of the clips, to be written."""
        asked, known_type = self._question(question, options), self._known_type(type)
        if strip:
            self._check_strip(Path(strip), Path(video))
        seen, asked = self._watch(Path(video), segment), self._fitted(asked)
        text = self._read(asked)
        if not (type_name := known_type):
            embedding = torch.from_numpy(text[asked.text])[None]
            type_name = self._run.manifest["types"][predict_types(self._run.inference["type_predictor"], embedding)[0]]
        versions = [seen.frames, *(_without_each_clip(seen.frames) if strip else [])]
        scores, temperature = self._score(replace(asked, type=type_name), versions, seen, text), self._run.temperature
        index, chances = int(scores[0].argmax()), probabilities(scores[:1], temperature or 1)[0].tolist()
        answer = Answer(asked.text, list(asked.options), chances, index, type_name, not known_type, bool(temperature))
        if strip:
            from qtgvqa.pipeline.reports.strip import save_strip

            odds = log_odds(scores, index, temperature or 1)
            answer = replace(answer, clip_effects=(odds[0] - odds[1:]).tolist())
            save_strip(Path(strip), answer, seen.sampled)
        return answer

    @cached_property
    def _encoder(self) -> "ClipEncoder":
        return load_encoder(self._recipe.backbone, self._devices, self._precision)

    def _question(self, question: str, options: Sequence[str]) -> Question:
        if isinstance(options, str | Mapping) or not all(isinstance(text, str) for text in (question, *options)):
            raise InputError("give the question as a string, and the options as a list of strings")
        text, *tidied = map(single_spaced, (question, *options))
        if not text or not 2 <= len(set(tidied) - {""}) <= len(tidied) <= MAX_OPTIONS:
            raise InputError(f"give a question, and from 2 to {MAX_OPTIONS} different options that are not blank")
        if max(map(len, (text, *tidied))) > MAX_CELL_CHARACTERS:
            raise InputError(f"the question or an option is longer than {MAX_CELL_CHARACTERS:,} characters")
        rules = self._run.manifest["statement_rules"]
        return Question("", "", text, "", tuple(tidied), None, rules=rules, twins_are_one=True)

    def _fitted(self, question: Question) -> Question:
        spare_tokens = self._encoder.spare_tokens
        if not question.is_too_long({text for text in question.statements + question.joined if spare_tokens(text) < 0}):
            return question
        say("The question is shortened, so that each option fits into the text tower with it.")
        return replace(question, shortened=shortened(question.text, question.options, spare_tokens))

    def _known_type(self, name: str | None) -> str | None:
        """None if it is to be predicted."""
        types: list[str] = self._run.manifest["types"]
        if name is None and len(types) == 1:
            return types[0]
        if name is None and self._run.inference:
            return None
        if name is None:
            raise InputError(
                f"give the type, one of {', '.join(types)}; or rerun the run's train command, which adds a predictor"
            )
        if found := [known for known in types if known.casefold() == tidy_type(name).casefold()]:
            return found[0]
        raise InputError(f"{self._run.folder.path} was not trained on the type {name!r}, only on {', '.join(types)}")

    def _check_strip(self, strip: Path, video: Path) -> None:
        if strip.suffix.lower() not in (".png", ".pdf", ".svg") or strip.resolve() == video.resolve():
            raise InputError(f"{strip}: the strip needs a file of its own, ending in .png, .pdf or .svg")
        if self._recipe.sampling.clips < 2 or "tiles" in self._run.config.reads:
            raise InputError("this run does not see a video as several clips, so there is no strip to draw")

    def _watch(self, path: Path, segment: tuple[float, float] | None) -> _SeenVideo:
        if segment and not 0 <= segment[0] < segment[1]:
            raise InputError("a segment is in seconds from 0, with its start before its end")
        if not path.exists():
            raise InputError(f"{path}: no such file")
        identity = path.resolve(), source_stamp(path), segment
        if not self._seen or self._seen.identity != identity:
            decoding = self._decoder.start((path, Selection(self._recipe.sampling, segment and Segment(*segment))))
            encoder, video = self._encoder, decoding.result()  # CLIP loads meanwhile
            if isinstance(video, VideoError):
                raise InputError(f"{path}: {video}")
            if video.bad_packets:
                say(f"{path}: passed over {video.bad_packets} damaged packets")
            [(_, embeddings)] = encoder.embed_videos([(None, video.pixels)])
            tiles = (
                encoder.embed_tokens(tiled_picture(video.pixels, video.rows))
                if "tiles" in self._run.config.reads
                else None
            )
            self._seen = _SeenVideo(identity, video, embeddings[video.rows], tiles)
        return self._seen

    def _read(self, question: Question) -> dict[str, NDArray[np.float16]]:
        batches = list(
            self._encoder.embed_sentences(needed_sentences([question], wordings_read(self._run.config.reads)))
        )
        if cut := sum(sum(batch.was_cut) for batch in batches):
            say(f"{cut} sentences are cut to fit the text tower.")
        return {text: row for batch in batches for text, row in zip(batch.sentences, batch.embeddings, strict=True)}

    def _score(
        self, question: Question, versions: list[NDArray], seen: _SeenVideo, text: dict[str, NDArray]
    ) -> NDArray:
        """[versions of the video, options], by the very path that evaluation takes."""
        questions = [replace(question, video=str(number)) for number in range(len(versions))]
        source = _Embedded(versions, seen, text)
        features = Features(questions, source, self._devices[0], self._run.config.reads)
        asked = QuestionSet(questions, features, self._run.manifest["types"])
        return score_questions(self._model, asked, self._run.config.training.precision).cpu().numpy()


def _without_each_clip(frames: NDArray[np.float16]) -> list[NDArray[np.float16]]:
    """The mean of the other clips stands in for it, so the video still looks like itself."""
    versions = [frames.copy() for _ in frames]
    for clip, version in enumerate(versions):
        version[clip] = np.delete(frames, clip, 0).mean(0, dtype=np.float32)
    return versions
