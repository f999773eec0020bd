"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.datasets.question import Question, unit_name
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.reports.overview import overview
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.manifest import HeldOut, Manifest
from qtgvqa.pipeline.runs.migrations import TODAY, Age
from qtgvqa.pipeline.training.epochs import best_epoch, resume, run_epochs
from qtgvqa.pipeline.training.fine_tuning import inherited_settings
from qtgvqa.pipeline.training.material import Parts, read_material
from qtgvqa.pipeline.training.setting_up import RunSetUp
from qtgvqa.pipeline.training.trainer import Trainer


@explaining_lack_of_memory("Lower the batch size with --set batch_size=N")
def train(
    annotations: Path,
    cache: Path,
    run: Path,
    config: Config | None = None,
    *,
    val: Path | None = None,
    test: Path | None = None,
    columns: NamedColumns | None = None,
    init_from: Path | None = None,
    device: str = "auto",
    weights: Path | None = None,
    overwrite: bool = False,
    skip_missing: bool = False,
    shows_overview: bool = True,
    age: Age = TODAY,
) -> Epoch:
    """Returns the best epoch's entry in the history. `age` is for a study's new runs.

    `test` serves the overview. If it is the training file itself, a part of that is held out for testing.
    """
    folder = RunFolder(run)
    config = config or make_config(inherited_settings(init_from) if init_from else {})
    material = read_material(annotations, config, folder, val, test, columns, init_from, overwrite, age)
    settings = material.config.training
    features = FeatureCache(cache)
    parts = material.divide(features, skip_missing)
    for file in parts.files:
        say(file.column_summary, *file.caveats)
    set_up = RunSetUp(material, parts, features, choose_device(device), weights)

    if material.resumed and folder.has_finished(settings.epochs):
        _confirm_finished(set_up, folder)
        return best_epoch(folder.read_history(), settings.late_margin)

    trainer = set_up.make_trainer()
    with folder.locked():
        epochs = _begin_or_resume(set_up, folder, trainer, overwrite)
        if shows_overview:
            tested = parts.test or _test_questions(test, columns)
            say(overview({"train": parts.train, "val": parts.val, "test": tested}, features))
        say(_plan_in_words(set_up.manifest, parts, first_epoch=len(epochs) + 1))
        run_epochs(trainer, set_up.validation, folder, epochs)
        set_up.finish(folder)
    return best_epoch(epochs, settings.late_margin)


def _confirm_finished(set_up: RunSetUp, folder: RunFolder) -> None:
    set_up.require_same_run(folder)
    say(f"{folder.path} is already finished. A larger --epochs would go on with it.")
    if not folder.inference.exists():
        with folder.locked():
            set_up.finish(folder)


def _begin_or_resume(set_up: RunSetUp, folder: RunFolder, trainer: Trainer, overwrite: bool) -> list[Epoch]:
    """The epochs that are done. Under the lock, since another job may have begun a run meanwhile."""
    folder.remove_unfinished_files()
    if overwrite:
        folder.delete_run_once()
    if not folder.has_progress:
        set_up.begin(folder, trainer)
        return []
    set_up.require_same_run(folder)
    return resume(folder, set_up.manifest, trainer)


def _plan_in_words(manifest: Manifest, parts: Parts, first_epoch: int) -> str:
    plan = f"Training {manifest.model_name} on {len(parts.train):,} questions, validating on {len(parts.val):,}"
    if parts.val and isinstance(manifest.validation, HeldOut):
        plan += f" held out by {'question' if manifest.validation.unit == 'question' else unit_name(parts.val)}"
    return f"{plan} ({manifest.device}, {manifest.precision}), from epoch {first_epoch}."


def _test_questions(path: Path | None, columns: NamedColumns | None) -> list[Question]:
    """Training does not need them, so a bad file is only pointed out."""
    try:
        return read_annotations(path, "test", usual_columns=columns).questions if path else []
    except InputError as error:
        say(f"The overview leaves out the test file. {error}")
        return []
