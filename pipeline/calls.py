"""A stage with its arguments, to be run here or in a job. It can be checked beforehand, and it prints its outcome.

The fields are the stage's parameters, which a test holds them to.
Each stage is imported when it is needed, so that none loads another's libraries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qtgvqa.cache import FeatureCache
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.common.console import show_failures
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.datasets.reading import read_all_annotations, read_annotations
from qtgvqa.pipeline.outcomes import evaluation_outcome, extraction_outcome, training_outcome

if TYPE_CHECKING:
    from qtgvqa.pipeline.config import Config
    from qtgvqa.pipeline.evaluate import Evaluation


@dataclass(frozen=True)
class ExtractCall:
    videos: Path
    cache: Path
    annotations: Sequence[Path]
    columns: NamedColumns | None = None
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
        read_all_annotations(self.annotations, self.columns)

    def __call__(self) -> None:
        from qtgvqa.pipeline.extract import extract

        arguments = dict(vars(self))
        del arguments["skip_missing"]
        result = extract(**arguments)
        click.echo(extraction_outcome(result, self.cache))
        show_failures({str(self.videos / name): cause for name, cause in result.failures.items()}, self.skip_missing)


@dataclass(frozen=True)
class TrainCall:
    annotations: Path
    cache: Path
    run: Path
    config: "Config"
    val: Path | None = None
    test: Path | None = None
    columns: NamedColumns | None = None
    init_from: Path | None = None
    device: str = "auto"
    weights: Path | None = None
    overwrite: bool = False
    skip_missing: bool = False

    def check(self, follows_others: bool) -> None:
        from qtgvqa.pipeline.runs.folder import RunFolder
        from qtgvqa.pipeline.training.material import read_material

        folder = RunFolder(self.run)
        material = read_material(
            self.annotations, self.config, folder, self.val, self.test, self.columns, self.init_from, self.overwrite
        )
        if not follows_others:
            material.divide(FeatureCache(self.cache), self.skip_missing)

    def __call__(self) -> None:
        from qtgvqa.pipeline.train import train

        click.echo(training_outcome(train(**vars(self)), self.run))


@dataclass(frozen=True)
class EvalCall:
    annotations: Path
    cache: Path
    run: Path | None
    out: Path | None = None
    columns: NamedColumns | None = None
    device: str = "auto"
    precision: str | None = None
    model: str | None = None
    weights: Path | None = None
    skip_missing: bool = False

    def check(self, follows_others: bool) -> None:
        from qtgvqa.pipeline.evaluate import results_folder
        from qtgvqa.pipeline.exam import Exam, open_run, read_test_rows

        if follows_others:
            results_folder(read_annotations(self.annotations, "test", self.columns), self.run, self.out)
            return
        cache = FeatureCache(self.cache)
        run = open_run(self.run, cache, self.model)
        file = read_test_rows(run, self.annotations, self.columns, cache)
        results_folder(file, self.run, self.out)
        Exam(run, file, cache, self.skip_missing)

    def __call__(self) -> "Evaluation":
        from qtgvqa.pipeline.evaluate import evaluate

        result = evaluate(**vars(self))
        click.echo(evaluation_outcome(result))
        return result


StageCall = ExtractCall | TrainCall | EvalCall


def check_chain(calls: Sequence[StageCall], follows_others: bool = False) -> None:
    """Refuses what can be refused before the first stage starts, or waits in a queue.

    A stage that follows others may not find its cache or its run yet.
    """
    for position, call in enumerate(calls):
        call.check(follows_others or position > 0)
