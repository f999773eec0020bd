"""A run's epochs: going on from the last one that was saved, saving each, and choosing the best."""

import time
from collections.abc import Sequence
from pathlib import Path

from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import progress_bar
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.runs.checkpoints import save_checkpoint
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.loading import restore
from qtgvqa.pipeline.runs.manifest import Manifest, Resumption
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.trainer import Trainer


def resume(folder: RunFolder, manifest: Manifest, trainer: Trainer) -> list[Epoch]:
    """The epochs already done, with the trainer set to their end."""
    _require(folder.last)
    checkpoint = restore(trainer.model, folder, folder.last)
    trainer.optimizer.load_state_dict(checkpoint["optimizer"])
    trainer.average.load(checkpoint.get("average", []))
    epochs = checkpoint["history"]
    _save_if_best(folder, trainer, epochs)
    _require(folder.best)
    if len(epochs) < manifest.epochs:
        stored = folder.read_manifest()
        if stored.epochs < manifest.epochs:
            folder.reopen()
            stored.config["epochs"] = manifest.epochs
        stored.resumptions.append(
            Resumption(
                after_epoch=len(epochs), code=manifest.code, device=manifest.device, precision=manifest.precision
            )
        )
        folder.write_manifest(stored)
    return epochs


def run_epochs(trainer: Trainer, validation: QuestionSet | None, folder: RunFolder, epochs: list[Epoch]) -> None:
    """Adds those that `epochs` lacks."""
    history = HistoryWriter(folder, epochs, folder.read_manifest().config)
    last_epoch = trainer.settings.epochs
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
            _save_last(folder, trainer, epochs)
            _save_if_best(folder, trainer, epochs)
            history.add(epoch)
            accuracy = f", val {epoch['val']['avg_acc']:.1f}%" if validation else ""
            state = f"epoch {number}/{last_epoch}, loss {epoch['train']['loss']:.3f}{accuracy}"
            bar.set_postfix_str(state, refresh=False)


def best_epoch(epochs: Sequence[Epoch], late_margin: int = 0) -> Epoch:
    """The highest validation Avg-acc, and among equals the lowest loss; without validation, the last.

    With a margin, it is the latest epoch that has at most so many right answers fewer than that one.
    """
    if not epochs[-1]["val"]:
        return epochs[-1]
    best = max(epochs, key=lambda epoch: (epoch["val"]["avg_acc"], -epoch["val"]["loss"]))
    if not late_margin:
        return best
    questions = sum(row["count"] for row in best["val"]["per_type"].values())
    lowest = best["val"]["avg_acc"] - 100 * (late_margin + 0.5) / questions
    return next(epoch for epoch in reversed(epochs) if epoch["val"]["avg_acc"] > lowest)


def _save_last(folder: RunFolder, trainer: Trainer, epochs: list[Epoch]) -> None:
    checkpoint = {
        "epoch": len(epochs),
        "history": epochs,
        "average": trainer.average.values,
        "model": trainer.model.trained_state(),
        "optimizer": trainer.optimizer.state_dict(),
    }
    save_checkpoint(folder.last, checkpoint)


def _save_if_best(folder: RunFolder, trainer: Trainer, epochs: list[Epoch]) -> None:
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
