"""A stage with its arguments, to be run here or in a job. It can be checked beforehand, and it prints its results.

Each stage is imported when it is needed, so that none loads another's libraries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qtgvqa.cache import FeatureCache
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.common.console import show_failures
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import read_all_annotations
from qtgvqa.pipeline.reports.table import format_table

if TYPE_CHECKING:
    from qtgvqa.pipeline.config import Config
    from qtgvqa.pipeline.evaluate import Evaluation


@dataclass(frozen=True)
class ExtractCall:
    videos: Path
    cache: Path
    annotations: Sequence[Path]
    backbone: str | None = None
    clips: int | None = None
    frames: int | None = None
    resize: str | None = None
    format: str | None = None
    tiles: bool = False
    rules: int = RULES_VERSION
    part: tuple[int, int] = (0, 1)
    device: str = "auto"
    precision: str = "auto"
    weights: Path | None = None
    workers: int | None = None
    replace: bool = False
    skip_missing: bool = False

    def check(self, follows_others: bool) -> None:
        has_videos = follows_others or self.videos.is_dir()
        if not has_videos and not (self.cache.is_dir() and FeatureCache(self.cache).videos):
            raise InputError(f"{self.videos}: no such folder")
        read_all_annotations(self.annotations)

    def __call__(self) -> None:
        from qtgvqa.pipeline.extract import extract

        arguments = dict(vars(self))
        del arguments["skip_missing"]
        result = extract(**arguments)
        click.echo(f"Videos: {result.new_videos:,} embedded, {result.cached_videos:,} already in {self.cache}.")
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
        show_failures({str(self.videos / name): cause for name, cause in result.failures.items()}, self.skip_missing)


@dataclass(frozen=True)
class TrainCall:
    annotations: Path
    cache: Path
    run: Path
    config: "Config"
    val: Path | None = None
    test: Path | None = None
    device: str = "auto"
    weights: Path | None = None
    overwrite: bool = False
    skip_missing: bool = False

    def check(self, follows_others: bool) -> None:
        from qtgvqa.pipeline.runs.folder import RunFolder
        from qtgvqa.pipeline.train import read_training_input

        config, files = read_training_input(
            self.annotations, self.val, RunFolder(self.run), self.config, self.overwrite
        )
        if not follows_others:
            cache = FeatureCache(self.cache)
            for file in files:
                covered(file, cache, config.reads, self.skip_missing)

    def __call__(self) -> None:
        from qtgvqa.pipeline.train import train

        best = train(**vars(self))
        choice = f"validation Avg-acc {best['val']['avg_acc']:.1f}" if best["val"] else "the last, with no validation"
        click.echo(f"Best epoch: {best['epoch']} ({choice}). The run is in {self.run}.")


@dataclass(frozen=True)
class EvalCall:
    annotations: Path
    cache: Path
    run: Path
    out: Path | None = None
    device: str = "auto"
    precision: str | None = None
    model: str | None = None
    weights: Path | None = None
    skip_missing: bool = False

    def check(self, follows_others: bool) -> None:
        from qtgvqa.pipeline.evaluate import read_test_file
        from qtgvqa.pipeline.runs.finished import FinishedRun

        file = read_test_file(self.annotations, self.run, self.out or self.run)
        if not follows_others:
            FinishedRun(self.run, self.model).served(file, FeatureCache(self.cache), self.skip_missing)

    def __call__(self) -> "Evaluation":
        from qtgvqa.pipeline.evaluate import evaluate

        result = evaluate(**vars(self))
        if result.metrics and result.calibration:
            error, before = result.calibration["calibration_error"], result.calibration["uncalibrated_error"]
            scaling = f"{before:.1f} before calibration" if result.calibration["temperature"] else "not calibrated"
            click.echo(format_table(result.metrics, result.untrained))
            click.echo(f"Calibration error: {error:.1f} points ({scaling}).\n")
        else:
            click.echo("The file has no answers, so there are no metrics.")
        for label, path in result.files.items():
            click.echo(f"{label + ':':<15}{path}")
        return result


StageCall = ExtractCall | TrainCall | EvalCall


def check_chain(calls: Sequence[StageCall], follows_others: bool = False) -> None:
    """Refuses what can be refused before the first stage starts, or waits in a queue.

    A stage that follows others may not find its cache or its run yet.
    """
    for position, call in enumerate(calls):
        call.check(follows_others or position > 0)
