"""What each stage prints when it ends."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from qtgvqa.pipeline.errors import WorkFailedError
from qtgvqa.pipeline.reports.table import format_table

if TYPE_CHECKING:  # a stage must not load the other stages' libraries
    from qtgvqa.pipeline.evaluate import Evaluation
    from qtgvqa.pipeline.extract import Extraction
    from qtgvqa.pipeline.training.run_folder import Epoch


def show_extraction(result: "Extraction", videos: Path, cache: Path) -> None:
    """Raises WorkFailedError, naming every video that failed."""
    click.echo(f"Videos: {result.new_videos:,} embedded, {result.cached_videos:,} already in {cache}.")
    if result.new_sentences or result.cached_sentences:
        click.echo(
            f"Sentences: {result.new_sentences:,} embedded, {result.cached_sentences:,} already there; "
            f"{result.cut_sentences:,} cut at CLIP's 77 tokens."
        )
    if result.failures:
        lines = "".join(f"\n  {videos / name}: {cause}" for name, cause in sorted(result.failures.items()))
        raise WorkFailedError(f"{len(result.failures):,} of the videos could not be read:{lines}")


def show_training(best: "Epoch", run: Path) -> None:
    choice = f"validation Avg-acc {best['val']['avg_acc']:.1f}" if best["val"] else "the last, with no validation"
    click.echo(f"Best epoch: {best['epoch']} ({choice}). The run is in {run}.")


def show_evaluation(result: "Evaluation") -> None:
    if result.metrics:
        click.echo(f"{format_table(result.metrics)}\n")
    else:
        click.echo("The file has no answers, so there are no metrics.")
    for label, path in result.files.items():
        click.echo(f"{label + ':':<13}{path}")
