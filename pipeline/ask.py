"""Answers a question about a video that no cache holds, with a finished run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.features.sampling import Segment
from qtgvqa.models.type_predictor import predict_types
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.common.recipe import recipe_of
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.sheets.columns import MAX_OPTIONS, single_spaced
from qtgvqa.pipeline.datasets.sheets.table import MAX_CELL_CHARACTERS
from qtgvqa.pipeline.datasets.sheets.types import tidy_type
from qtgvqa.pipeline.extraction.live import LiveEmbedder, LiveFeatures
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.scoring.calibration import log_odds, probabilities
from qtgvqa.pipeline.scoring.scores import score_questions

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
        self._run = FinishedRun(Path(run), model)
        self._device = choose_device(device)
        weights = Path(weights) if weights else None
        recipe = recipe_of(self._run.manifest.cache.fingerprint, weights)
        self._model = self._run.load_model(weights)[0].to(self._device)
        self._embedder = LiveEmbedder(recipe, self._run.config.reads, self._device, precision)
        say(*self._run.caveats)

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
        asked = _question(str(video), question, options).asked_as(Manner(self._run.manner.rules))
        known_type = self._known_type(type)
        if strip:
            self._check_strip(Path(strip), Path(video))
        if segment and not 0 <= segment[0] < segment[1]:
            raise InputError("a segment is in seconds from 0, with its start before its end")
        asked, embeddings = self._embedder.embed(asked, Path(video), Segment(*segment) if segment else None)
        asked = replace(asked, type=known_type or self._predicted_type(embeddings.text[asked.text]))

        scores = self._score(asked, embeddings)
        temperature = self._run.temperature or 1
        answer = Answer(
            asked.text,
            list(asked.options),
            probabilities(scores, temperature)[0].tolist(),
            int(scores.argmax()),
            asked.type,
            type_is_predicted=not known_type,
            is_calibrated=bool(self._run.temperature),
        )
        if not strip:
            return answer
        from qtgvqa.pipeline.reports.strip import save_strip  # late, since matplotlib is slow to load

        without = [self._score(asked, embeddings.without_clip(clip)) for clip in range(len(embeddings.frames))]
        odds = log_odds(np.concatenate([scores, *without]), answer.index, temperature)
        effects = odds[0] - odds[1:]
        save_strip(Path(strip), embeddings.video, effects, asked.text, answer.answer, max(answer.probabilities))
        return replace(answer, clip_effects=effects.tolist())

    def _score(self, question: Question, embeddings: LiveFeatures) -> NDArray:
        """[1, options], by the very path that evaluation takes."""
        features = Features([question], embeddings, self._device, self._run.config.reads)
        asked = QuestionSet([question], features, self._run.manifest.types)
        return score_questions(self._model, asked, self._run.config.training.precision).cpu().numpy()

    def _predicted_type(self, question: NDArray) -> str:
        [index] = predict_types(self._run.inference["type_predictor"], torch.from_numpy(question)[None])
        return self._run.manifest.types[index]

    def _known_type(self, name: str | None) -> str | None:
        """None if it is to be predicted."""
        types = self._run.manifest.types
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
        if self._embedder.recipe.sampling.clips < 2 or "tiles" in self._run.config.reads:
            raise InputError("this run does not see a video as several clips, so there is no strip to draw")


def _question(video: str, question: str, options: Sequence[str]) -> Question:
    if isinstance(options, str | Mapping) or not all(isinstance(text, str) for text in (question, *options)):
        raise InputError("give the question as a string, and the options as a list of strings")
    text, *tidied = map(single_spaced, (question, *options))
    if not text or not 2 <= len(set(tidied) - {""}) <= len(tidied) <= MAX_OPTIONS:
        raise InputError(f"give a question, and from 2 to {MAX_OPTIONS} different options that are not blank")
    if max(map(len, (text, *tidied))) > MAX_CELL_CHARACTERS:
        raise InputError(f"the question or an option is longer than {MAX_CELL_CHARACTERS:,} characters")
    return Question("", video, text, "", tuple(tidied), None, twins_are_one=True)
