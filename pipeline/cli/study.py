"""The study command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, cache_path, or_from_data, split_path
from qtgvqa.pipeline.cluster.request import Request, Step

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder
    from qtgvqa.pipeline.studies.call import StudyCall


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
    val = options.val_path(given["val"], data)
    cache = cache_path(given["cache"], data)
    out = or_from_data(given["out"], "out", data, lambda folder: Path(f"{folder.run}-study"))
    models = [model.strip() for text in given["models"] for model in text.split(",") if model.strip()]

    from qtgvqa.pipeline.config import gather_settings
    from qtgvqa.pipeline.studies.call import StudyCall
    from qtgvqa.pipeline.studies.seed_run import Inputs

    settings, _ = gather_settings(given["presets"], given["config"], given["assignments"], {"epochs": given["epochs"]})
    inputs = Inputs(
        places["train"], places["test"], cache, val, given["weights"], given["device"], given["skip_missing"]
    )
    call = StudyCall(name, inputs, out, given["seeds"], models, settings, only, report_only)
    if request:
        _launch(call, request)
    else:
        call()


def _launch(call: "StudyCall", request: Request) -> None:
    """An array of the runs that are left, and a job that writes the tables however those end."""
    from qtgvqa.pipeline.cluster.launch import launch
    from qtgvqa.pipeline.cluster.steps import fetch_weights

    study = call.study()
    runs = study.pending()
    if not runs:
        call.carry_out(study)
        return
    if any(run.config.model_class.needs_text_tower for run in runs):
        weights = fetch_weights(call.inputs.cache, call.inputs.weights)
        call = replace(call, inputs=replace(call.inputs, weights=weights))
    array = Step("study", [replace(call, only=run.name) for run in runs])
    # It takes seconds, and asks for what the runs do, since a GPU partition may refuse a job without a GPU.
    tables = Step("tables", [replace(call, report_only=True)], needs_success=False)
    launch([array, tables], request)
