"""A finished run, with the test questions as it was trained to see them and as a cache serves them."""

from dataclasses import replace
from pathlib import Path

import torch
from numpy.typing import NDArray

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import progress_bar
from qtgvqa.pipeline.common.hardware import choose_device
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.split_record import with_recorded_split
from qtgvqa.pipeline.datasets.splits import with_test_held_out
from qtgvqa.pipeline.runs.caveats import evaluation_caveats, known_video_caveats, overlap_caveats
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.scoring.calibration import falls_in_log_odds
from qtgvqa.pipeline.scoring.metrics import Metrics, file_metrics
from qtgvqa.pipeline.scoring.scores import score_questions, untrained_scores


def open_run(run: Path | None, cache: Path, named_model: str | None) -> FinishedRun:
    """Without a run, CLIP answers as it is."""
    if run is None:
        return FinishedRun.untrained(FeatureCache(cache).fingerprint, named_model)
    return FinishedRun.open(run, named_model)


def read_test_rows(run: FinishedRun, annotations: Path, columns: NamedColumns | None) -> Annotations:
    """The file is read by the run's columns where it has them, and by the run's split if the run made one."""
    file = read_annotations(annotations, columns=columns, usual_columns=run.manifest.annotations.columns)
    if run.folder and run.manifest.holds_out_test:
        file = with_recorded_split(file, run.folder.split, Path(run.manifest.annotations.path))
    return file.for_split("test").asked_as(run.manifest.manner)


class Exam:
    def __init__(
        self,
        run: FinishedRun,
        file: Annotations,
        cache: FeatureCache,
        skip_missing: bool = False,
        as_trained_type: bool = False,
    ) -> None:
        self.run = run
        self._cache = cache
        run.require_its_kind_of_features(cache)
        if not run.folder and run.manifest.holds_out_test and file.sha256 == run.manifest.annotations.sha256:
            file = with_test_held_out(file, cache).for_split("test")  # an export has no record, so the split is redone
        self.file = covered(file, cache, run.config.reads, skip_missing)
        self._asked = self.file.questions
        if only_type := run.type_of_every_question(file, as_trained_type):
            self._asked = [replace(question, type=only_type) for question in self._asked]

    @property
    def caveats(self) -> list[str]:
        run = self.run
        caveats = self.file.caveats + run.caveats + evaluation_caveats(self._asked, self._cache, run.manifest)
        if run.folder:
            used = run.folder.read_inputs()
            caveats += overlap_caveats(self._asked, self._cache, used)
            if run.manifest.holds_out_test:  # its test is meant to be of other videos
                caveats += known_video_caveats(self._asked, used)
        elif run.stored:
            caveats.append("An exported model does not list its training questions. Make sure that these are others.")
        return caveats

    def sit(self, device: str, precision: str | None, weights: Path | None, repeatedly: bool = False) -> "Sitting":
        """`repeatedly` keeps the frames in memory, where they fit."""
        features = Features(
            self._asked, self._cache, choose_device(device), self.run.config.reads, reuses_frames=repeatedly
        )
        return Sitting(self.run, QuestionSet(self._asked, features, self.run.manifest.types), precision, weights)

    def untrained_metrics(self, device: torch.device) -> Metrics:
        return file_metrics(self.file, untrained_scores(self.file.questions, self._cache, device).argmax(1).tolist())


class Sitting:
    """The model's scores [questions, options]."""

    def __init__(self, run: FinishedRun, questions: QuestionSet, precision: str | None, weights: Path | None) -> None:
        self.questions = questions
        self.precision = precision or run.config.training.precision
        self._temperature = run.temperature
        model, self.epoch = run.load_model(weights)
        self._model = model.to(questions.device)
        with progress_bar("answering", len(questions), "question") as bar:
            self.scores: NDArray = score_questions(self._model, questions, self.precision, bar.update).cpu().numpy()
        self.predictions: list[int] = self.scores.argmax(1).tolist()

    def clip_effects(self, clips: int) -> NDArray:
        """[questions, clips]: how far the chosen option's log-odds fall without each clip."""
        with progress_bar("weighing clips", clips * len(self.questions), "answer") as bar:
            without = [
                score_questions(self._model, self.questions, self.precision, bar.update, clip).cpu().numpy()
                for clip in range(clips)
            ]
        return falls_in_log_odds(self.scores, without, self._temperature)
