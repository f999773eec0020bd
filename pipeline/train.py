"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations, read_annotations, read_training_files
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.validation import recorded_split, split_questions
from qtgvqa.pipeline.reports.overview import overview
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.loading import build_model, require_restorable
from qtgvqa.pipeline.runs.manifest import HeldOut, Manifest, describe_questions, describe_run
from qtgvqa.pipeline.runs.migrations import TODAY, Age, with_defaults_of_its_time
from qtgvqa.pipeline.runs.sameness import require_same_features, require_same_input
from qtgvqa.pipeline.training.epochs import best_epoch, run_epochs, start_or_resume
from qtgvqa.pipeline.training.inference_fit import fit_for_inference
from qtgvqa.pipeline.training.trainer import Trainer


@explaining_lack_of_memory("Lower the batch size with --set batch_size=N")
def train(
    annotations: Path,
    cache: Path,
    run: Path,
    config: Config | None = None,
    *,
    val: Path | None = None,
    device: str = "auto",
    weights: Path | None = None,
    overwrite: bool = False,
    skip_missing: bool = False,
    test: Path | None = None,
    shows_overview: bool = True,
    age: Age = TODAY,
) -> Epoch:
    """Returns the best epoch's entry in the history. `test` serves the overview alone, and `age` a study's new runs."""
    folder = RunFolder(run)
    config, files = read_training_input(annotations, val, folder, config or make_config({}), overwrite, age)
    feature_cache = FeatureCache(cache)
    files = [covered(file, feature_cache, config.reads, skip_missing) for file in files]
    for file in files:
        say(file.column_summary, *file.caveats)

    settings = config.training
    goes_on = folder.has_progress and not overwrite
    if goes_on and folder.inputs.exists():
        split = recorded_split(files, settings.split_rule, folder.read_inputs().val_record_ids)
    else:
        split = split_questions(files, settings.split_rule)
    training, validation = split
    features = Features(training + validation, feature_cache, choose_device(device), config.reads)
    manifest = describe_run(config, files, split, feature_cache, features)
    trained_on = QuestionSet(training, features, manifest.types)
    held_out = QuestionSet(validation, features, manifest.types) if validation else None

    if goes_on and folder.is_finished:
        require_same_features(folder, manifest)
        say(f"{run} is already finished.")
        if not folder.inference.exists():
            with folder.locked():
                fit_for_inference(build_model(config, manifest, weights), folder, trained_on, held_out, settings)
        return best_epoch(folder.read_history(), settings.late_margin)

    trainer = Trainer(build_model(config, manifest, weights), settings, trained_on, manifest.types)
    with folder.locked():
        folder.remove_unfinished_files()
        if overwrite:
            folder.delete_run_once()
        if folder.has_progress:  # under the lock, since another job may have begun a run meanwhile
            require_same_input(folder, config, files)
            require_same_features(folder, manifest)
        epochs = start_or_resume(folder, manifest, trainer)
        if not epochs:
            trainer.prepare()
            if config.model_name not in MODELS:
                require_restorable(trainer.model, build_model(config, manifest, weights), trained_on)
            folder.write_inputs(describe_questions(split))
        if len(epochs) < settings.epochs:
            if shows_overview:
                say(overview({"train": training, "val": validation, "test": _test_questions(test)}, feature_cache))
            say(f"Training {config.model_name} {_plan_in_words(manifest)}, from epoch {len(epochs) + 1}.")
        run_epochs(trainer, held_out, folder, epochs)
        if not folder.inference.exists():
            fit_for_inference(trainer.model, folder, trained_on, held_out, settings)
    return best_epoch(epochs, settings.late_margin)


def read_training_input(
    annotations: Path, val: Path | None, folder: RunFolder, config: Config, overwrite: bool, age: Age = TODAY
) -> tuple[Config, list[Annotations]]:
    """The settings and the files as the run takes them. Refuses all that can be refused without a cache."""
    if folder.has_progress and not overwrite:
        stored = folder.read_manifest()
        age = Age.of(stored)
        if config.as_flat_dict() != stored.config:
            config = with_defaults_of_its_time(config, age)
    manner = Manner(age.rules, config.training.score_blanks)
    files = [file.asked_as(manner) for file in read_training_files(annotations, val)]
    for file in files:
        file.require_answers("training")
    if not overwrite:
        require_same_input(folder, config, files)
    return config, files


def _plan_in_words(manifest: Manifest) -> str:
    training, validation = manifest.question_counts
    origin = ""
    if validation and isinstance(manifest.validation, HeldOut):
        origin = f" held out by {manifest.validation.unit}"
    return f"on {training:,} questions, validating on {validation:,}{origin} ({manifest.device}, {manifest.precision})"


def _test_questions(path: Path | None) -> list[Question]:
    """Training does not need them, so a bad file is only pointed out."""
    try:
        return read_annotations(path, "test").questions if path else []
    except InputError as error:
        say(f"The overview leaves out the test file. {error}")
        return []
