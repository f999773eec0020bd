"""What each stage prints when it ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.errors import WorkFailedError, listing
from qtgvqa.pipeline.reports.table import format_table

if TYPE_CHECKING:  # a stage must not load the other stages' libraries
    from qtgvqa.cache.maintenance import Verification
    from qtgvqa.pipeline.evaluate import Evaluation
    from qtgvqa.pipeline.extract import Extraction
    from qtgvqa.pipeline.training.run_folder import Epoch


def show_extraction(result: "Extraction", videos: Path, cache: Path, skip_missing: bool = False) -> None:
    """Names every video that failed, in a WorkFailedError unless they are to be skipped."""
    click.echo(f"Videos: {result.new_videos:,} embedded, {result.cached_videos:,} already in {cache}.")
    if result.new_tiles:
        click.echo(f"Tiles: {result.new_tiles:,} embedded.")
    if result.new_sentences or result.cached_sentences:
        click.echo(
            f"Sentences: {result.new_sentences:,} embedded, {result.cached_sentences:,} already there; "
            f"{result.cut_sentences:,} cut at CLIP's 77 tokens."
        )
    if result.failures:
        lines = "".join(f"\n  {videos / name}: {cause}" for name, cause in sorted(result.failures.items()))
        message = f"{len(result.failures):,} of the videos could not be read:{lines}"
        if not skip_missing:
            raise WorkFailedError(message)
        click.echo(message, err=True)


def show_cache(summary: dict[str, Any], cache: Path) -> None:
    def by_precision(counts: dict[str, int]) -> str:
        return f" ({', '.join(f'{count:,} in {name}' for name, count in counts.items())})" if counts else ""

    click.echo(
        f"{cache}: {summary['shards']:,} shards, {summary['bytes'] / 1e6:,.1f} MB, {summary['format'] or 'empty'}"
    )
    click.echo(f"Videos: {summary['videos']:,}{by_precision(summary['video_precisions'])}")
    if summary["tiles"]:
        click.echo(f"Tiles: {summary['tiles']:,}")
    click.echo(
        f"Sentences: {summary['sentences']:,}{by_precision(summary['sentence_precisions'])}; "
        f"{summary['cut_sentences']:,} cut at CLIP's 77 tokens"
    )
    sections = {"Fingerprint": "fingerprint", "Damaged packets": "bad_packets", "Retired videos": "retired"}
    for title, key in sections.items():
        if summary[key]:
            click.echo(f"{title}:{listing([f'{name}: {value}' for name, value in summary[key].items()])}")


def show_verification(result: "Verification", dropped: bool) -> None:
    """Raises WorkFailedError for damaged shards that are still in the cache."""
    click.echo(f"Shards: {result.intact:,} intact, {len(result.damaged):,} damaged.")
    for path, cause in result.damaged.items():
        click.echo(f"  {path}: {cause}")
    if result.damaged and not dropped:
        raise WorkFailedError("the cache is damaged. --drop sets these shards aside, so that extraction redoes them.")
    if result.damaged:
        click.echo("They are renamed to *.damaged. Run the extraction again; it redoes just what they held.")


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
