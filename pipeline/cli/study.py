"""The study command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, cache_path, or_from_data, split_path
from qtgvqa.pipeline.cluster.request import Request, Step, command_line
from qtgvqa.pipeline.errors import InputError, WorkFailedError, listing

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.folder import DataFolder
    from qtgvqa.pipeline.studies.study import Study


@click.command("study")
@click.argument("name", type=click.Choice(["baselines", "ablation", "plugin", "generalization"]))
@options.data
@options.splits
@options.cache
@click.option("--out", type=FOLDER, help="For the runs, tables and figures. Studies in one folder share runs.")
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs of each row.")
@click.option("--models", multiple=True, metavar="NAME,...", help="Only these rows.")
@click.option("--epochs", type=int, help="[default: each model's own]")
@click.option("--preset", "presets", multiple=True, metavar="NAME", help="A named group of settings. May be repeated.")
@click.option("--config", type=FILE, help="A TOML file of settings, with a [MODEL] table for one model's.")
@click.option("--set", "assignments", multiple=True, metavar="[MODEL.]KEY=VALUE", help="May be repeated.")
@click.option("--only", metavar="RUN", help="Do just this run, such as qtg/seed-0, and write no tables.")
@click.option("--report-only", is_flag=True, help="Train nothing; write the tables of the finished runs.")
@options.device
@options.weights
@options.skip_missing
@slurm_options.slurm
def study_command(
    name: str, data: "DataFolder | None", request: Request | None, only: str | None, report_only: bool, **given: Any
) -> None:
    """Reproduce the paper's tables and figures over several seeds. The same command resumes."""
    if sum(map(bool, (request, only, report_only))) > 1:
        raise click.UsageError("Give only one of --slurm, --only and --report-only.")
    places = {split: split_path(given[split], split, data, split) for split in ("train", "test")}
    val, cache = options.val_path(given["val"], data), cache_path(given["cache"], data)
    out = or_from_data(given["out"], "out", data, lambda folder: Path(f"{folder.run}-study"))
    models = [model.strip() for text in given["models"] for model in text.split(",") if model.strip()]

    from qtgvqa.pipeline.config import gather_settings
    from qtgvqa.pipeline.studies.runs import Inputs
    from qtgvqa.pipeline.studies.study import Study

    settings, _ = gather_settings(given["presets"], given["config"], given["assignments"], {"epochs": given["epochs"]})
    inputs = Inputs(
        places["train"], places["test"], cache, val, given["weights"], given["device"], given["skip_missing"]
    )
    study = Study(name, inputs, out, given["seeds"], models, settings)
    if only:
        runs = {run.name: run for run in study.all_runs}
        if only not in runs:
            raise InputError(f"the study has no run {only!r}, only:{listing(list(runs))}")
        click.echo(f"{only}: Avg-acc {(runs[only].result() or runs[only].execute(inputs))['metrics']['avg_acc']:.1f}")
    elif request and study.pending():
        _launch(study, request, seeds=given["seeds"], models=models)
    else:
        report = study.report() if report_only else study.run()
        click.echo(f"{report.markdown}\nReport: {report.page}")
        if failures := [f"{run}: {cause}" for run, cause in report.failures.items()]:
            raise WorkFailedError(f"the tables lack {len(failures):,} of the runs:{listing(failures)}")


def _launch(study: "Study", request: Request, **given: Any) -> None:
    """An array of the runs that are left, and a job that writes the tables however those end."""
    from dataclasses import asdict

    from qtgvqa.pipeline.cluster.launch import launch
    from qtgvqa.pipeline.cluster.steps import fetch_weights
    from qtgvqa.pipeline.cluster.submit import require_slurm

    require_slurm()
    runs = study.pending()
    given |= asdict(study.inputs) | {"out": study.out, "set": [f"{k}={v}" for k, v in study.settings.items()]}
    if any(run.config.model_class.needs_text_tower for run in runs):
        given["weights"] = fetch_weights(given["cache"], given["weights"])
    command = [*command_line("study", **given), study.name]
    array = Step("study", [[*command, f"--only={run.name}"] for run in runs])
    # It takes seconds, and asks for what the runs do, since a GPU partition may refuse a job without a GPU.
    tables = Step("tables", [[*command, "--report-only"]], needs_success=False)
    launch([array, tables], request)
