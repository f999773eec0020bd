"""A finished run, with the test questions as it was trained to see them and as a cache serves them."""

import hashlib
import json
from collections.abc import Sequence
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
from qtgvqa.pipeline.datasets.identity import identified
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.split_record import with_recorded_split
from qtgvqa.pipeline.datasets.splits import is_divided, with_test_rows
from qtgvqa.pipeline.runs.caveats import evaluation_caveats, overlap_caveats, run_footage
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.manifest import Manifest, video_mark
from qtgvqa.pipeline.scoring.calibration import falls_in_log_odds
from qtgvqa.pipeline.scoring.metrics import Metrics, file_metrics
from qtgvqa.pipeline.scoring.scores import score_questions, untrained_scores


def open_run(run: Path | None, cache: FeatureCache, named_model: str | None) -> FinishedRun:
    """Without a run, CLIP answers as it is."""
    if run is None:
        return FinishedRun.untrained(cache.fingerprint, named_model)
    return FinishedRun.open(run, named_model)


def read_test_rows(
    run: FinishedRun, annotations: Path, columns: NamedColumns | None, cache: FeatureCache | None
) -> Annotations:
    """The file is read by the run's columns where it has them, and by the run's split if the run made one."""
    file = read_annotations(annotations, columns=columns, usual_columns=run.manifest.annotations.columns)
    if run.manifest.holds_out_test and not is_divided(file):
        if run.folder and _is_its_sheet(file, run.manifest, run.folder, cache):
            file = with_recorded_split(file, run.folder.split)
        elif cache and not run.folder:  # an export knows its videos by their content alone
            seen = {question.record_id for question in _about_seen_videos(identified(file.questions, cache), run)}
            file = with_test_rows(file, lambda question: question.record_id not in seen)
    return file.for_split("test").asked_as(run.manifest.manner)


def _is_its_sheet(file: Annotations, manifest: Manifest, folder: RunFolder, cache: FeatureCache | None) -> bool:
    """It may have been edited or moved. Another data set may use the same names for other videos."""
    if file.path.resolve() == Path(manifest.annotations.path).resolve():
        return True
    videos = folder.read_inputs().videos
    changed = run_footage(videos, cache)[1] if cache else []
    return not (videos.keys() - set(changed)).isdisjoint(question.video for question in file.questions)


def _about_seen_videos(questions: Sequence[Question], run: FinishedRun) -> list[Question]:
    marks = run.stored.read_video_marks() if run.stored else set()
    return [question for question in questions if video_mark(question.footage) in marks]


def footage_digest(file: Annotations) -> str:
    """Changes when one of the questions' videos does."""
    return hashlib.sha256(json.dumps([question.footage for question in file.questions]).encode()).hexdigest()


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
        self.file = covered(file, cache, run.config.reads, skip_missing)
        self._asked = self.file.questions
        if only_type := run.type_of_every_question(as_trained_type, file.was_untyped):
            self._asked = [replace(question, type=only_type) for question in self._asked]

    @property
    def caveats(self) -> list[str]:
        run = self.run
        caveats = self.file.caveats + run.caveats + evaluation_caveats(self._asked, self._cache, run.manifest)
        if run.folder:
            caveats += overlap_caveats(self._asked, self._cache, run.folder.read_inputs())
        # Only a run with a test file of its own, and a record of its questions, may be meant to meet its videos again.
        if (run.manifest.holds_out_test or not run.folder) and (seen := _about_seen_videos(self._asked, run)):
            caveats.append(
                f"{len(seen):,} of these {len(self._asked):,} questions are about the run's training videos."
            )
        elif not run.folder and not self.file.split and self.file.sha256 == run.manifest.annotations.sha256:
            caveats.append("The run was trained on this very file, so these questions do not test it.")
        if not run.folder and self.file.has_made_split:
            caveats.append(
                "An export is tested on every video that it has not seen, which may be more than its run was."
            )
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
