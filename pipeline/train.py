"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

import time
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.models import Model
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations, read_training_files
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.training.building import build_model, require_restorable
from qtgvqa.pipeline.training.coverage import as_the_run_asks, covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.finishing import fit_for_inference
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.loop import Trainer
from qtgvqa.pipeline.training.migrations import with_defaults_of_its_time
from qtgvqa.pipeline.training.overview import overview
from qtgvqa.pipeline.training.provenance import describe_inputs, describe_run
from qtgvqa.pipeline.training.resuming import (
    age_to_train_as,
    recorded_validation,
    require_same_run,
    require_same_settings,
    save_if_best,
    start_or_resume,
)
from qtgvqa.pipeline.training.run_folder import (
    Epoch,
    RunFolder,
    best_epoch,
    load_checkpoint,
    save_checkpoint,
    write_json,
)
from qtgvqa.pipeline.training.split import recorded_split, split_questions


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
    rules: int | None = None,
) -> Epoch:
    """Returns the best epoch's entry in the history. `test` serves the overview alone."""
    config, folder = config or make_config({}), RunFolder(run)
    age = age_to_train_as(folder, overwrite, rules)
    config, settings = with_defaults_of_its_time(config, age), config.training
    if not overwrite:
        require_same_settings(folder, config)
    files = [as_the_run_asks(file, age.rules, settings.score_blanks) for file in read_training_files(annotations, val)]
    feature_cache = FeatureCache(cache)
    files = [covered(file, feature_cache, config.reads, skip_missing) for file in files]
    for file in files:
        say(file.column_summary)
        file.require_answers("training")
        for caveat in file.caveats:
            say(caveat)

    if (recorded := recorded_validation(folder, files, overwrite)) is None:
        training, validation = split_questions(files, settings)
    else:
        training, validation = recorded_split(files, settings, recorded)
    features = Features(training + validation, feature_cache, choose_device(device), config.reads)
    manifest = describe_run(config, files, training, validation, feature_cache, features)
    trained_on = QuestionSet(training, features, manifest["types"])
    held_out = QuestionSet(validation, features, manifest["types"]) if validation else None

    if not overwrite and folder.is_finished:
        require_same_run(folder, manifest)
        say(f"{run} is already finished.")
        if not folder.inference.exists():
            with folder.locked():
                _calibrate(build_model(config, manifest, weights), folder, trained_on, held_out, settings.precision)
        return best_epoch(folder.read_history(), settings.late_margin)

    model = build_model(config, manifest, weights)
    trainer = Trainer(model, settings, trained_on, manifest["types"])
    with folder.locked():
        folder.remove_unfinished_files()
        epochs = start_or_resume(folder, manifest, trainer, overwrite)
        if not epochs:
            trainer.prepare()
            if config.model_name not in MODELS:
                require_restorable(model, build_model(config, manifest, weights), trained_on)
            write_json(folder.inputs, describe_inputs(training, validation))
        history = HistoryWriter(folder, epochs)
        if len(epochs) < settings.epochs:
            if shows_overview:
                say(overview({"train": training, "val": validation, "test": _test_questions(test)}, feature_cache))
            say(f"Training {config.model_name} {_plan_in_words(manifest)}, from epoch {len(epochs) + 1}.")
            _run_epochs(trainer, held_out, settings.epochs, folder, history, epochs)
        if not folder.inference.exists():
            _calibrate(model, folder, trained_on, held_out, settings.precision)
    return best_epoch(epochs, settings.late_margin)


def _calibrate(
    model: Model, folder: RunFolder, training: QuestionSet, validation: QuestionSet | None, precision: str
) -> None:
    folder.restore(model.to(training.device), load_checkpoint(folder.best), folder.best)
    save_checkpoint(folder.inference, fit_for_inference(model, training, validation, precision))


def _plan_in_words(manifest: dict[str, Any]) -> str:
    training, validation = (sum(manifest["type_counts"][split].values()) for split in ("train", "val"))
    unit = manifest["validation"].get("unit")
    origin = f" held out by {unit}" if validation and unit else ""
    hardware = f"{manifest['device']}, {manifest['precision']}"
    return f"on {training:,} questions, validating on {validation:,}{origin} ({hardware})"


def _test_questions(path: Path | None) -> list[Question]:
    """Training does not need them, so a bad file is only pointed out."""
    try:
        return read_annotations(path, "test").questions if path else []
    except InputError as error:
        say(f"The overview leaves out the test file. {error}")
        return []


def _run_epochs(
    trainer: Trainer,
    validation: QuestionSet | None,
    last_epoch: int,
    folder: RunFolder,
    history: HistoryWriter,
    epochs: list[Epoch],
) -> None:
    steps = trainer.steps_per_epoch
    with progress_bar("training", last_epoch * steps, "step", initial=len(epochs) * steps) as bar:
        for number in range(len(epochs) + 1, last_epoch + 1):
            started = time.monotonic()
            try:
                epoch: Epoch = {"epoch": number, "train": trainer.train_epoch(number, bar.update)}
                epoch["val"] = trainer.validate(validation) if validation else None
            except WorkFailedError as error:
                raise WorkFailedError(
                    f"{folder.path}: {error} in epoch {number}. Earlier checkpoints stay. Try a lower learning_rate."
                ) from error
            epoch["seconds"] = time.monotonic() - started
            epochs.append(epoch)
            state = {"model": trainer.model.trained_state(), "optimizer": trainer.optimizer.state_dict()}
            save_checkpoint(
                folder.last, {"epoch": number, "history": epochs, "average": trainer.average.values} | state
            )
            save_if_best(folder, trainer, epochs)
            history.add(epoch)
            accuracy = f", val {epoch['val']['avg_acc']:.1f}%" if validation else ""
            bar.set_postfix_str(
                f"epoch {number}/{last_epoch}, loss {epoch['train']['loss']:.3f}{accuracy}", refresh=False
            )
