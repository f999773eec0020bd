"""What a run trains on. The settings and the files are checked first, and the split is made once there is a cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.reading import read_training_files
from qtgvqa.pipeline.datasets.split_record import with_recorded_split
from qtgvqa.pipeline.datasets.splits import is_only_sheet, recorded_split, split_questions, with_test_held_out
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.migrations import TODAY, Age, as_read_in_its_time, with_defaults_of_its_time
from qtgvqa.pipeline.runs.sameness import require_same_input
from qtgvqa.pipeline.training.fine_tuning import open_earlier


class Parts(NamedTuple):
    files: list[Annotations]  # as the cache serves them, without the test rows
    train: list[Question]
    val: list[Question]
    test: list[Question]  # only those that are held out of a single sheet


@dataclass(frozen=True)
class Material:
    config: Config  # as the run takes it
    files: list[Annotations]  # the training file and, if there is one, the validation file
    holds_out_test: bool
    resumed: RunFolder | None
    earlier: FinishedRun | None  # whose weights it starts from

    def divide(self, cache: FeatureCache, skip_missing: bool) -> Parts:
        """A run keeps the split that it began with."""
        if self.earlier:
            self.earlier.require_its_kind_of_features(cache)
        training, *validation = self.files
        tested: list[Question] = []
        if self.holds_out_test:
            sheet = (
                with_recorded_split(training, self.resumed.split)
                if self.resumed
                else with_test_held_out(training, cache)
            )
            training, tested = sheet.for_split("train"), sheet.for_split("test").questions
        files = [covered(file, cache, self.config.reads, skip_missing) for file in (training, *validation)]
        rule = self.config.training.split_rule
        if self.resumed and self.resumed.inputs.exists():
            return Parts(files, *recorded_split(files, rule, self.resumed.read_inputs().val_record_ids), tested)
        return Parts(files, *split_questions(files, rule), tested)


def read_material(
    annotations: Path,
    config: Config,
    folder: RunFolder,
    val: Path | None = None,
    test: Path | None = None,
    columns: NamedColumns | None = None,
    init_from: Path | None = None,
    overwrite: bool = False,
    age: Age = TODAY,
) -> Material:
    """Refuses all that can be refused without a cache."""
    stored = folder.read_manifest() if folder.has_progress and not overwrite else None
    if stored:
        age = Age.of(stored)
        if config.as_flat_dict() | {"epochs": stored.epochs} != stored.config:
            config = with_defaults_of_its_time(config, age)
    manner = Manner(age.rules, config.training.score_blanks)
    files = [as_read_in_its_time(file.asked_as(manner), age) for file in read_training_files(annotations, val, columns)]
    for file in files:
        file.require_answers("training")
    earlier = open_earlier(init_from, folder.path, config) if init_from else None
    if not stored:
        return Material(config, files, is_only_sheet(files[0], test), None, earlier)
    require_same_input(folder, config, files)
    return Material(config, files, stored.holds_out_test, folder, earlier)
