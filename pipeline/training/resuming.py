"""Whether a run folder holds the run that is asked for, and going on from where it stopped."""

import os
from pathlib import Path
from typing import Any

from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.errors import InputError, listing
from qtgvqa.pipeline.progress import say
from qtgvqa.pipeline.training.loop import Trainer
from qtgvqa.pipeline.training.migrations import TODAY, Age, age_of
from qtgvqa.pipeline.training.provenance import code_caveats
from qtgvqa.pipeline.training.run_folder import Epoch, RunFolder, best_epoch, load_checkpoint, save_checkpoint

_ADVICE = "Use another run folder, or --overwrite to replace it (make: RUN=DIR or ARGS=--overwrite)."


def age_to_train_as(folder: RunFolder, overwrite: bool, rules: int | None = None) -> Age:
    """A run keeps the statements and the defaults that it began with."""
    if folder.has_progress and not overwrite:
        return age_of(folder.read_manifest())
    return Age(rules or TODAY.rules, TODAY.release)


def require_same_settings(folder: RunFolder, config: Config, advice: str = _ADVICE) -> None:
    if not folder.has_progress:
        return
    stored = folder.read_manifest()["config"]
    # The names come first: a stored name must never be imported unasked.
    difference = describe_difference({"model": stored["model"]}, {"model": config.model_name})
    if difference := difference or describe_difference(make_config(stored).as_flat_dict(), config.as_flat_dict()):
        raise InputError(f"{folder.path} holds a different run: {difference}. {advice}")


def recorded_validation(folder: RunFolder, files: list[Annotations], overwrite: bool) -> list[str] | None:
    """The ids of the validation questions, if the folder holds a run on these very files."""
    if overwrite or not (folder.has_progress and folder.inputs.exists()):
        return None
    stored = folder.read_manifest()
    digests = filter(None, (stored["annotations"]["sha256"], stored["validation"].get("sha256")))
    is_same = [*digests] == [file.sha256 for file in files]
    return folder.read_inputs()["val_record_ids"] if is_same else None


def require_same_run(folder: RunFolder, manifest: dict[str, Any]) -> None:
    require_same_settings(folder, make_config(manifest["config"]))
    stored = folder.read_manifest()
    if difference := describe_difference(_inputs(stored), _inputs(manifest)):
        raise InputError(f"{folder.path} holds a different run: {difference}. {_ADVICE}")
    for caveat in code_caveats(stored, manifest["code"]):
        say(caveat)


def start_or_resume(folder: RunFolder, manifest: dict[str, Any], trainer: Trainer, overwrite: bool) -> list[Epoch]:
    """The epochs already done, with the trainer set to their end."""
    if overwrite:
        _clear_once(folder)
    if files := folder.foreign_files():
        names = listing([file.name for file in files])
        raise InputError(f"{folder.path} holds no run, but files that one would replace:{names}\nUse another folder.")
    if not folder.has_progress:
        folder.inference.unlink(missing_ok=True)
        folder.write_manifest(manifest)
        return []
    require_same_run(folder, manifest)
    _require(folder.last)
    checkpoint = load_checkpoint(folder.last)
    folder.restore(trainer.model, checkpoint, folder.last)
    trainer.optimizer.load_state_dict(checkpoint["optimizer"])
    trainer.average.load(checkpoint.get("average", []))
    save_if_best(folder, trainer, checkpoint["history"])
    _require(folder.best)
    if checkpoint["epoch"] < manifest["config"]["epochs"]:
        stored = folder.read_manifest()
        conditions = {key: manifest[key] for key in ("code", "device", "precision")}
        stored["resumptions"].append({"after_epoch": checkpoint["epoch"]} | conditions)
        folder.write_manifest(stored)
    return checkpoint["history"]


def save_if_best(folder: RunFolder, trainer: Trainer, epochs: list[Epoch]) -> None:
    """Follows each save of the last checkpoint, and each resumption, in case the job died between the two."""
    if best_epoch(epochs, trainer.settings.late_margin) is epochs[-1]:
        with trainer.average.in_place():
            save_checkpoint(folder.best, {"epoch": len(epochs), "model": trainer.model.trained_state()})


def _require(checkpoint: Path) -> None:
    if not checkpoint.exists():
        raise InputError(
            f"{checkpoint} is missing, so this run cannot go on. Put the file back, or train into another folder "
            "(make: RUN=DIR). --overwrite would delete what is left of the run."
        )


def _inputs(manifest: dict[str, Any]) -> dict[str, Any]:
    """What must be equal, besides the settings, for a run to count as the same one."""
    return {
        "the annotations' SHA-256": manifest["annotations"]["sha256"],
        "the validation file's SHA-256": manifest["validation"].get("sha256"),
        "the number of skipped questions": manifest.get("skipped", 0),
        "the number of questions": sum(sum(counts.values()) for counts in manifest["type_counts"].values()),
        "the features' checksum": manifest["cache"]["features_crc32"],
        **manifest["cache"]["fingerprint"],
    }


def _clear_once(folder: RunFolder) -> None:
    """Slurm repeats a requeued job's whole command, which must not delete its own progress, or a later job's."""
    job = os.environ.get("SLURM_JOB_ID")
    mark = folder.path / f".cleared-by-job-{job}"
    if not ("SLURM_RESTART_COUNT" in os.environ and mark.exists()):
        folder.clear()
    if job:
        mark.touch()
