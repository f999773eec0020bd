"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations, read_all_annotations
from qtgvqa.pipeline.errors import InputError, WorkFailedError, listing
from qtgvqa.pipeline.hardware import choose_devices, mixed_precision_name
from qtgvqa.pipeline.metrics import type_names
from qtgvqa.pipeline.progress import progress_bar, say
from qtgvqa.pipeline.training.building import build_model
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.loop import Trainer
from qtgvqa.pipeline.training.provenance import code_caveats, code_version, describe_inputs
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
) -> Epoch:
    """Returns the best epoch's entry in the history."""
    config = config or make_config({})
    files = read_all_annotations(path for path in (annotations, val) if path)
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
        "statement_rules": RULES_VERSION,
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
    trainer = Trainer(model, config.training, QuestionSet(training, features, names), names)
    folder = RunFolder(run)
    with folder.locked():
        folder.remove_unfinished_files()
        epochs = _start_or_resume(folder, manifest, trainer, overwrite)
        if not epochs:
            trainer.prepare()
            write_json(folder.inputs, describe_inputs(training, validation, feature_cache))
        history = HistoryWriter(folder, epochs)
        if len(epochs) == config.training.epochs:
            say(f"{run} is already finished.")
        else:
            say(
                f"Training {config.model_name} on {len(training):,} questions, validating on {len(validation):,} "
                f"({manifest['device']}, {manifest['precision']}), from epoch {len(epochs) + 1}."
            )
            held_out = QuestionSet(validation, features, names) if validation else None
            _run_epochs(trainer, held_out, config.training.epochs, folder, history, epochs)
    return best_epoch(epochs)


def _describe(annotations: Annotations) -> dict[str, str]:
    return {"path": str(annotations.path), "sha256": annotations.sha256}


def _identity(manifest: dict[str, Any]) -> dict[str, Any]:
    """What must be equal for a run to count as the same one."""
    return make_config(manifest["config"]).as_flat_dict() | {
        "the annotations' SHA-256": manifest["annotations"]["sha256"],
        "the validation file's SHA-256": manifest["validation"].get("sha256"),
        "the number of skipped questions": manifest.get("skipped", 0),
        "the features' checksum": manifest["cache"]["features_crc32"],
        **manifest["cache"]["fingerprint"],
    }


def _start_or_resume(folder: RunFolder, manifest: dict[str, Any], trainer: Trainer, overwrite: bool) -> list[Epoch]:
    """The epochs already done, with the trainer set to their end."""
    advice = "Use another run folder, or --overwrite to replace it (make: RUN=DIR or ARGS=--overwrite)."
    if overwrite and not _is_requeued_on_own_run(folder):
        folder.clear()
    files = folder.existing_files()
    if files and folder.manifest_path not in files:
        names = listing([file.name for file in files])
        raise InputError(f"{folder.path} holds no run, but files that one would replace:{names}\nUse another folder.")
    if not {folder.best, folder.last}.intersection(files):
        folder.write_manifest(manifest)
        return []
    stored = folder.read_manifest()
    # The names come first: a stored name must never be imported unasked.
    models = [{"model": run["config"]["model"]} for run in (stored, manifest)]
    if difference := describe_difference(*models) or describe_difference(_identity(stored), _identity(manifest)):
        raise InputError(f"{folder.path} holds a different run: {difference}. {advice}")
    if folder.last not in files:
        raise InputError(f"{folder.last} is missing, so this run cannot go on. {advice}")
    checkpoint = load_checkpoint(folder.last)
    folder.restore(trainer.model, checkpoint, folder.last)
    trainer.optimizer.load_state_dict(checkpoint["optimizer"])
    _save_if_best(folder, trainer, checkpoint["history"])
    for caveat in code_caveats(stored, manifest["code"]):
        say(caveat)
    if checkpoint["epoch"] < manifest["config"]["epochs"]:
        conditions = {key: manifest[key] for key in ("code", "device", "precision")}
        stored["resumptions"].append({"after_epoch": checkpoint["epoch"]} | conditions)
        folder.write_manifest(stored)
    return checkpoint["history"]


def _is_requeued_on_own_run(folder: RunFolder) -> bool:
    """Slurm repeats the whole command, and --overwrite must not then delete this job's own progress."""
    if "SLURM_RESTART_COUNT" not in os.environ or not folder.manifest_path.exists():
        return False
    return folder.read_manifest().get("slurm_job") == os.environ.get("SLURM_JOB_ID")


def _save_if_best(folder: RunFolder, trainer: Trainer, epochs: list[Epoch]) -> None:
    """Follows each save of the last checkpoint, and each resumption, in case the job died between the two."""
    if best_epoch(epochs) is epochs[-1]:
        save_checkpoint(folder.best, {"epoch": len(epochs), "model": trainer.model.trained_state()})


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
            save_checkpoint(folder.last, {"epoch": number, "history": epochs} | state)
            _save_if_best(folder, trainer, epochs)
            history.add(epoch)
            accuracy = f", val {epoch['val']['avg_acc']:.1f}%" if validation else ""
            bar.set_postfix_str(
                f"epoch {number}/{last_epoch}, loss {epoch['train']['loss']:.3f}{accuracy}", refresh=False
            )
