"""Answers questions about videos that no cache holds, with a finished run or with CLIP as it is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.models.type_predictor import predict_types
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.common.recipe import make_recipe, recipe_of
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.datasets.inquiry import checked_segment, pair, typed_question
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED, tidy_type
from qtgvqa.pipeline.extraction.live import LiveEmbedder, LiveFeatures, Source, TextFeatures
from qtgvqa.pipeline.reports.answers import Answer, AnswerRow
from qtgvqa.pipeline.runs.caveats import unseen_type_caveats
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.scoring.calibration import falls_in_log_odds, probabilities
from qtgvqa.pipeline.scoring.scores import score_questions

__all__ = ["Answer", "Answerer", "Answers"]

AnyPath = str | PathLike[str]


@dataclass
class Answers:
    rows: list[AnswerRow] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # a video that could not be read, and the cause


class Answerer:
    """Keeps the model, CLIP, a decoding process and the latest video's features, for the next question."""

    def __init__(
        self,
        run: AnyPath | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        weights: AnyPath | None = None,
        model: str | None = None,
    ) -> None:
        """`run` is a folder or an exported file. `precision` is CLIP's, as in extraction."""
        weights = Path(weights) if weights else None
        if run is None:
            recipe = make_recipe(weights=weights)
            self._run = FinishedRun.untrained(recipe.fingerprint, model)
        else:
            self._run = FinishedRun.open(Path(run), model)
            recipe = recipe_of(self._run.manifest.cache.fingerprint, weights)
        self._device = choose_device(device)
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
        asked = self.question(question, options, type)
        self._require_types([asked])
        if strip:
            self._check_strip(Path(strip), Path(video))
        features = self._embedder.embed_video(Path(video), checked_segment(segment))
        prepared, text = self._prepared([asked])
        features = replace(features, text=text)
        scores = self._score(prepared, features)
        [answer] = self._answers([asked], prepared, scores)
        if not strip:
            return answer
        from qtgvqa.pipeline.reports.strip import save_strip  # late, since matplotlib is slow to load

        without = [self._score(prepared, features, clip) for clip in range(len(features.frames))]
        [effects] = falls_in_log_odds(scores, without, self._run.temperature)
        save_strip(Path(strip), features.video, effects, asked.text, answer.answer, answer.probability)
        return replace(answer, clip_effects=effects.tolist())

    @explaining_lack_of_memory("Ask fewer questions at a time")
    def ask_all(
        self,
        paths: Sequence[AnyPath] | AnyPath,
        questions: Sequence[Question] | AnyPath,
        *,
        columns: NamedColumns | None = None,
        segment: tuple[float, float] | None = None,
        into: Answers | None = None,
    ) -> Answers:
        """Each path is a video or a folder of them. A question that names no video is put to every one.

        `into` has the answers so far, if the work is stopped.
        """
        asked = self._read(Path(questions), columns) if isinstance(questions, str | PathLike) else questions
        self._require_types(asked)
        pairs, not_found = pair([Path(paths)] if isinstance(paths, str | PathLike) else [*map(Path, paths)], asked)
        answers = into or Answers()
        answers.failures |= not_found
        by_source: dict[Source, list[int]] = defaultdict(list)
        for position, (path, own_segment, _) in enumerate(pairs):
            by_source[path, own_segment or checked_segment(segment)].append(position)

        rows: dict[int, AnswerRow] = {}
        unread: dict[Source, str] = {}
        try:
            with self._embedder.embedding(list(by_source), unread) as videos:
                needed = sorted({pairing.question for pairing in pairs})
                in_order, text = self._prepared([asked[at] for at in needed])
                prepared = dict(zip(needed, in_order, strict=True))
                with progress_bar("videos", len(by_source), "video") as bar:
                    for source, features in videos:
                        numbers = [pairs[position].question for position in by_source[source]]
                        own = [prepared[number] for number in numbers]
                        scores = self._score(own, replace(features, text=text))
                        given = self._answers([asked[number] for number in numbers], own, scores)
                        for position, question, answer in zip(by_source[source], own, given, strict=True):
                            rows[position] = AnswerRow(*source, question, answer)
                        bar.update()
        finally:
            answers.rows = [rows[position] for position in sorted(rows)]
        answers.failures |= {str(path): cause for (path, _), cause in unread.items()}
        return answers

    def question(self, text: str, options: Sequence[str], type: str | None = None) -> Question:
        """For `ask_all`. Without a type, that is predicted."""
        question = typed_question(text, options)
        if type is None:
            return question
        known = self._run.manifest.types
        if found := [name for name in known if name.casefold() == tidy_type(type).casefold()]:
            return replace(question, type=found[0])
        raise InputError(f"{self._run.name} was not trained on the type {type!r}, only on {', '.join(known)}")

    def _read(self, path: Path, columns: NamedColumns | None) -> list[Question]:
        usual = self._run.manifest.annotations.columns
        file = read_annotations(path, columns=columns, usual_columns=usual, needs_video=False)
        say(file.column_summary, *(f"{path}: {remark}" for remark in file.remarks))
        return file.questions

    def _lacks_type(self, question: Question) -> bool:
        return question.type == UNTYPED and len(self._run.manifest.types) > 1

    def _require_types(self, questions: Sequence[Question]) -> None:
        types = self._run.manifest.types
        if not self._run.inference and any(map(self._lacks_type, questions)):
            raise InputError(
                f"give the type, one of {', '.join(types)}; or rerun the run's train command, which adds a predictor"
            )

    def _prepared(self, questions: Sequence[Question]) -> tuple[list[Question], TextFeatures]:
        """The questions in the run's wording, each with a type, and their sentences' features."""
        fitted, text = self._embedder.embed_text(
            [q.asked_as(Manner(self._run.manifest.statement_rules)) for q in questions]
        )
        types = self._run.manifest.types
        only_type = self._run.type_of_every_question()
        for at, question in enumerate(fitted):
            if self._lacks_type(question):
                [number] = predict_types(
                    self._run.inference["type_predictor"], torch.from_numpy(text[question.text])[None]
                )
                fitted[at] = replace(question, type=types[number])
            elif only_type or question.type == UNTYPED:
                fitted[at] = replace(question, type=only_type or types[0])
        say(*unseen_type_caveats(fitted, self._run.manifest))
        return fitted, text

    def _score(self, questions: Sequence[Question], embedded: LiveFeatures, without_clip: int | None = None) -> NDArray:
        """[questions, options], by the very path that evaluation takes."""
        features = Features(questions, embedded, self._device, self._run.config.reads)
        asked = QuestionSet(questions, features, self._run.manifest.types)
        precision = self._run.config.training.precision
        return score_questions(self._model, asked, precision, without_clip=without_clip).cpu().numpy()

    def _answers(self, asked: Sequence[Question], prepared: Sequence[Question], scores: NDArray) -> list[Answer]:
        chances = probabilities(scores, self._run.temperature)
        return [
            Answer(
                question.text,
                list(question.options),
                row.tolist(),
                int(index),
                typed.type if question.type == UNTYPED else question.type,
                type_is_predicted=self._lacks_type(question),
                is_calibrated=self._run.is_calibrated,
            )
            for question, typed, row, index in zip(asked, prepared, chances, np.argmax(scores, 1), strict=True)
        ]

    def _check_strip(self, strip: Path, video: Path) -> None:
        if strip.suffix.lower() not in (".png", ".pdf", ".svg") or strip.resolve() == video.resolve():
            raise InputError(f"{strip}: the strip needs a file of its own, ending in .png, .pdf or .svg")
        if self._run.clips_to_weigh == 0:
            raise InputError("this run does not see a video as several clips, so there is no strip to draw")
