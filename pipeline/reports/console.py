"""What each stage prints when it ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.errors import WorkFailedError, listing
from qtgvqa.pipeline.reports.table import format_table

if TYPE_CHECKING:  # a stage must not load the other stages' libraries
    from qtgvqa.cache.maintenance import Verification
    from qtgvqa.pipeline.ask import Answer
    from qtgvqa.pipeline.evaluate import Evaluation
    from qtgvqa.pipeline.extract import Extraction
    from qtgvqa.pipeline.training.run_folder import Epoch


def show_extraction(result: "Extraction", videos: Path, cache: Path, skip_missing: bool = False) -> None:
    """Names every video that failed, in a WorkFailedError unless they are to be skipped."""
    click.echo(f"Videos: {result.new_videos:,} embedded, {result.cached_videos:,} already in {cache}.")
    if result.new_tiles:
        click.echo(f"Tiles: {result.new_tiles:,} embedded.")
    if result.new_sentences or result.cached_sentences:
        click.echo(f"Sentences: {result.new_sentences:,} embedded, {result.cached_sentences:,} already there.")
        if result.cut_sentences:
            click.echo(
                f"Too long for the text tower: {result.cut_sentences:,} sentences. {result.shortened_questions:,} "
                f"questions are shortened to make room, and {result.cut_options:,} options do not fit even alone."
            )
        click.echo(f"Statements: {result.fallback_share:.1f}% fall back to the question followed by the option.")
    _show_failures({str(videos / name): cause for name, cause in result.failures.items()}, skip_missing)


def show_import(result: "Extraction", cache: Path, skip_missing: bool) -> None:
    click.echo(f"Videos: {result.new_videos:,} imported, {result.cached_videos:,} already in {cache}.")
    click.echo("`qtgvqa extract` (make extract) now adds the sentences, and needs no file for these videos.")
    _show_failures(result.failures, skip_missing)


def _show_failures(causes: dict[str, str], skip_missing: bool) -> None:
    if causes:
        lines = "".join(f"\n  {name}: {cause}" for name, cause in sorted(causes.items()))
        message = f"{len(causes):,} of the videos could not be read:{lines}"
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
        f"{summary['cut_sentences']:,} cut to fit the text tower"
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
        raise WorkFailedError("the cache is damaged. --drop keeps what is sound, so that extraction redoes the rest.")
    if result.damaged:
        click.echo(f"They are set aside, except for {result.saved_rows:,} sound rows. Extraction redoes the rest.")


def show_training(best: "Epoch", run: Path) -> None:
    choice = f"validation Avg-acc {best['val']['avg_acc']:.1f}" if best["val"] else "the last, with no validation"
    click.echo(f"Best epoch: {best['epoch']} ({choice}). The run is in {run}.")


def show_evaluation(result: "Evaluation") -> None:
    if result.metrics and result.calibration:
        error, before = result.calibration["calibration_error"], result.calibration["uncalibrated_error"]
        scaling = f"{before:.1f} before calibration" if result.calibration["temperature"] else "not calibrated"
        click.echo(format_table(result.metrics, result.untrained))
        click.echo(f"Calibration error: {error:.1f} points ({scaling}).\n")
    else:
        click.echo("The file has no answers, so there are no metrics.")
    for label, path in result.files.items():
        click.echo(f"{label + ':':<15}{path}")


def show_answer(answer: "Answer") -> None:
    for index, (option, chance) in enumerate(zip(answer.options, answer.probabilities, strict=True)):
        click.echo(f"{'>' if index == answer.index else ' '} {chance:6.1%}  {option}")
    assumed = ", assumed from the question; --type sets it" if answer.type_is_predicted else ""
    click.echo(f"Type: {answer.type}{assumed}.")
