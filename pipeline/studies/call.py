"""A study with its arguments, to be run here or in a job. It prints its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from qtgvqa.pipeline.common.errors import InputError, WorkFailedError, listing
from qtgvqa.pipeline.studies.seed_run import Inputs
from qtgvqa.pipeline.studies.study import Study


@dataclass(frozen=True)
class StudyCall:
    name: str
    inputs: Inputs
    out: Path
    seeds: int
    models: Sequence[str]
    settings: Mapping[str, Any]
    only: str | None = None  # the name of the one run to do
    report_only: bool = False

    def study(self) -> Study:
        return Study(self.name, self.inputs, self.out, self.seeds, self.models, self.settings)

    def __call__(self) -> None:
        self.carry_out(self.study())

    def carry_out(self, study: Study) -> None:
        if self.only:
            runs = {run.name: run for run in study.all_runs}
            if self.only not in runs:
                raise InputError(f"the study has no run {self.only!r}, only:{listing(list(runs))}")
            result = runs[self.only].result() or runs[self.only].execute(self.inputs)
            click.echo(f"{self.only}: Avg-acc {result['metrics']['avg_acc']:.1f}")
            return
        report = study.report() if self.report_only else study.run()
        click.echo(f"{report.markdown}\nReport: {report.page}")
        if failures := [f"{run}: {cause}" for run, cause in report.failures.items()]:
            raise WorkFailedError(f"the tables lack {len(failures):,} of the runs:{listing(failures)}")
