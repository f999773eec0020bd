"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

import os
import time
from collections import Counter
from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations, read_all_annotations, read_annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.hardware import choose_devices, mixed_precision_name
from qtgvqa.pipeline.metrics import type_names
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.training.building import build_model, require_restorable
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.finishing import fit_for_inference
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.loop import Trainer
from qtgvqa.pipeline.training.overview import overview
from qtgvqa.pipeline.training.provenance import code_version, describe_inputs
from qtgvqa.pipeline.training.resuming import require_same_settings, rules_to_train_with, save_if_best, start_or_resume
from qtgvqa.pipeline.training.run_folder import (
    Epoch,
    RunFolder,
    best_epoch,
    load_checkpoint,
    save_checkpoint,
    write_json,
)
from qtgvqa.pipeline.training.split import split_questions, split_unit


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
) -> Epoch:
    """Returns the best epoch's entry in the history. `test` serves the overview alone."""
    config, folder = config or make_config({}), RunFolder(run)
    if not overwrite:
        require_same_settings(folder, config)
    rules = rules_to_train_with(folder, overwrite)
    files = [file.under_rules(rules) for file in read_all_annotations(path for path in (annotations, val) if path)]
    feature_cache = FeatureCache(cache)
    files = [covered(file, feature_cache, config.model_class.reads, skip_missing) for file in files]
    for file in files:
        file.require_answers("training")
        for caveat in file.caveats:
            say(caveat)
    training, validation = split_questions(files, config.training)
    names = type_names(training)
    features = Features(training + validation, feature_cache, choose_devices(device)[0], config.model_class.reads)
    manifest = {
        "config": config.as_flat_dict(),
        "code": code_version(config),
        "statement_rules": rules,
        "annotations": _describe(files[0]),
        "validation": _describe(files[1]) if val else {"unit": split_unit(files[0], config.training)},
        "cache": {
            "path": str(cache),
            "fingerprint": feature_cache.fingerprint,
            "features_crc32": features.checksums(),
        },
        "device": str(features.device),
        "precision": mixed_precision_name(features.device, config.training.precision),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "resumptions": [],
        "skipped": sum(len(file.skipped) for file in files),
        "width": features.frames.width,
        "types": names,
        "type_counts": {
            split: Counter(question.type for question in questions)
            for split, questions in (("train", training), ("val", validation))
        },
    }

    model = build_model(config, manifest, weights)
    trained_on, held_out = (
        QuestionSet(training, features, names),
        QuestionSet(validation, features, names) if validation else None,
    )
    trainer = Trainer(model, config.training, trained_on, names)
    with folder.locked():
        folder.remove_unfinished_files()
        epochs = start_or_resume(folder, manifest, trainer, overwrite)
        if not epochs:
            trainer.prepare()
            if config.model_name not in MODELS:
                require_restorable(model, build_model(config, manifest, weights), trained_on)
            write_json(folder.inputs, describe_inputs(training, validation, feature_cache))
        history = HistoryWriter(folder, epochs)
        if len(epochs) == config.training.epochs:
            say(f"{run} is already finished.")
        else:
            if shows_overview:
                say(overview({"train": training, "val": validation, "test": _test_questions(test)}, feature_cache))
            say(
                f"Training {config.model_name} on {len(training):,} questions, validating on {len(validation):,} "
                f"({manifest['device']}, {manifest['precision']}), from epoch {len(epochs) + 1}."
            )
            _run_epochs(trainer, held_out, config.training.epochs, folder, history, epochs)
        if not folder.inference.exists():
            folder.restore(model, load_checkpoint(folder.best), folder.best)
            save_checkpoint(folder.inference, fit_for_inference(model, trained_on, held_out, config.training.precision))
    return best_epoch(epochs, config.training.late_margin)


def _test_questions(path: Path | None) -> list[Question]:
    """Training does not need them, so a bad file is only pointed out."""
    try:
        return read_annotations(path).questions if path else []
    except InputError as error:
        say(f"The overview leaves out the test file. {error}")
        return []


def _describe(annotations: Annotations) -> dict[str, str]:
    return {"path": str(annotations.path), "sha256": annotations.sha256}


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
