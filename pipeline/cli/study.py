"""The commands on many runs: study, sweep and compare."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, QUESTIONS, RUN
from qtgvqa.pipeline.cli.paths import cache_path, or_from_data, split_path, stage_two_paths, test_path, val_path
from qtgvqa.pipeline.cluster.request import Request, Step

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder
    from qtgvqa.pipeline.studies.call import StudyCall
    from qtgvqa.pipeline.studies.sweep import SweepCall


@click.command("study")
@click.argument("name", type=click.Choice(["baselines", "ablation", "plugin", "generalization"]))
@options.data
@options.splits
@options.column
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
    val = val_path(given["val"], data)
    cache = cache_path(given["cache"], data)
    out = or_from_data(given["out"], "out", data, lambda folder: Path(f"{folder.run}-study"))
    models = [model.strip() for text in given["models"] for model in text.split(",") if model.strip()]

    from qtgvqa.pipeline.cli.setting_layers import gather_settings
    from qtgvqa.pipeline.studies.call import StudyCall
    from qtgvqa.pipeline.studies.seed_run import Inputs

    settings, _ = gather_settings(given["presets"], given["config"], given["assignments"], {"epochs": given["epochs"]})
    inputs = Inputs(
        places["train"],
        places["test"],
        cache,
        val,
        given["weights"],
        given["device"],
        given["skip_missing"],
        given["columns"],
    )
    call = StudyCall(name, inputs, out, given["seeds"], models, settings, only, report_only)
    if request:
        _launch_study(call, request)
    else:
        call()


def _launch_study(call: "StudyCall", request: Request) -> None:
    from qtgvqa.pipeline.cluster.steps import fetch_weights

    study = call.study()
    runs = study.pending()
    if not runs:
        call.carry_out(study)
        return
    if any(run.config.model_class.needs_text_tower for run in runs):
        weights = fetch_weights(call.inputs.cache, call.inputs.weights)
        call = replace(call, inputs=replace(call.inputs, weights=weights))
    _launch("study", call, [run.name for run in runs], request)


def _launch(name: str, call: "StudyCall | SweepCall", runs: Sequence[str], request: Request) -> None:
    """An array of the runs that are left, and a job that writes the tables however those end."""
    from qtgvqa.pipeline.cluster.launch import launch

    array = Step(name, [replace(call, only=run) for run in runs])
    # It takes seconds, and asks for what the runs do, since a GPU partition may refuse a job without a GPU.
    tables = Step("tables", [replace(call, report_only=True)], needs_success=False)
    launch([array, tables], request)


@click.command("sweep")
@options.data
@click.option("--annotations", "--train", type=QUESTIONS, help="The training questions.")
@click.option("--val", type=QUESTIONS, help="Validation questions; by default, a tenth of the training file.")
@click.option("--test", type=QUESTIONS, help="Never read. If it is the training file, a fifth of that is held out.")
@options.column
@options.cache
@click.option("--out", type=FOLDER, help="For the runs and their ranking.  [default: runs/NAME-sweep]")
@click.option("--seeds", type=click.IntRange(1, 100), help="Average each combination over so many runs.")
@options.setting_values
@options.device
@options.weights
@options.skip_missing
@slurm_options.slurm
def sweep_command(
    data: "DataFolder | None",
    request: Request | None,
    out: Path | None,
    seeds: int | None,
    values: dict[str, Any],
    origins: dict[str, str],
    **given: Any,
) -> None:
    """Train every combination of --set KEY=A,B,C, and rank them on validation data. The same command resumes."""
    from qtgvqa.pipeline.calls import TrainCall
    from qtgvqa.pipeline.cli.setting_layers import take_grid
    from qtgvqa.pipeline.cluster.steps import fetch_weights
    from qtgvqa.pipeline.config import make_config
    from qtgvqa.pipeline.studies.sweep import Sweep, SweepCall

    if seeds and "seed" in values:
        raise click.UsageError(f"Give only one of --seeds and {origins['seed']}.")
    grid = take_grid(values) | ({"seed": list(range(seeds))} if seeds else {})
    given |= stage_two_paths(given, data, "train")
    given |= {"val": val_path(given["val"], data), "test": test_path(given["test"], data)}
    out = or_from_data(out, "out", data, lambda folder: Path(f"{folder.run}-sweep"))
    call = SweepCall(TrainCall(run=out, config=make_config({}), **given), values, grid)
    pending = Sweep(call).pending() if request else []
    if not (request and pending):
        call()
        return
    if any(trial.config.model_class.needs_text_tower for trial in pending):
        weights = fetch_weights(given["cache"], given["weights"])
        call = replace(call, training=replace(call.training, weights=weights))
    _launch("sweep", call, [trial.name for trial in pending], request)


@click.command("compare")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=RUN)
@options.data
@click.option("--annotations", type=QUESTIONS, help="[default: the questions of the first run's evaluation]")
@options.column
@click.option("--cache", type=FOLDER, help="For a run that has not answered them, if its own cache has moved.")
@click.option("--model", "models", multiple=True, metavar="MODULE:CLASS", help="Confirms a model of your own.")
@options.device
@options.weights
@options.skip_missing
@options.as_json
def compare_command(
    runs: tuple[Path, ...],
    data: "DataFolder | None",
    annotations: Path | None,
    cache: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Set finished runs side by side: differing settings, accuracy by type, and each one's lead over the first."""
    from qtgvqa.pipeline.studies.compare import compare

    if data:
        annotations, cache = split_path(annotations, "annotations", data, "test"), cache_path(cache, data)
    comparison = compare(runs, annotations, cache, **given)
    click.echo(json.dumps(comparison.as_dict(), indent=2) if as_json else comparison)


COMMANDS = [study_command, sweep_command, compare_command]
