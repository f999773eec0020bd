"""extract, train and eval, one by one or all three, here or on Slurm."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import PRECISION, QUESTIONS
from qtgvqa.pipeline.cli.paths import (
    finished_run_path,
    or_from_data,
    run_path,
    split_path,
    stage_two_paths,
    test_path,
    val_path,
)
from qtgvqa.pipeline.cluster.request import Request

if TYPE_CHECKING:
    from qtgvqa.pipeline.calls import StageCall
    from qtgvqa.pipeline.datasets.data_folder import DataFolder

Arguments = dict[str, Any]


def _parse_part(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N, with I from 0 to N-1")
    return int(match[1]), int(match[2])


@click.command("extract")
@options.videos
@options.cache
@click.option("--annotations", type=QUESTIONS, multiple=True, help="Embed what this file needs. May be repeated.")
@options.data
@options.splits
@options.column
@click.option("--part", default="0/1", metavar="I/N", callback=_parse_part, help="Do part I of N, counted from 0.")
@options.device
@options.embedding
@click.option(
    "--rules",
    type=click.IntRange(1, RULES_VERSION),
    default=RULES_VERSION,
    help="The statement rules, for an older run.",
)
@click.option("--replace", is_flag=True, help="Replace features that came from another folder, where the files differ.")
@options.skip_missing
@slurm_options.slurm
@slurm_options.parts
def extract_command(
    request: Request | None, data: "DataFolder | None", annotations: tuple[Path, ...], **given: Any
) -> None:
    """Embed videos and sentences into the cache. A rerun does only what is missing."""
    from qtgvqa.pipeline.calls import ExtractCall

    splits = {split: given.pop(split) for split in ("train", "val", "test")}
    named = {split: file for split, file in splits.items() if file}
    files = data.all_annotations(named) if data and not annotations else [*annotations, *named.values()]
    if request and given["part"] != (0, 1):
        raise click.UsageError("With --slurm, every part is submitted; --parts sets their number.")
    _execute([ExtractCall(annotations=files, **given | _extraction_paths(given, data))], request)


@click.command("train")
@click.option("--annotations", type=QUESTIONS, help="The training questions.")
@options.cache
@options.run
@options.data
@click.option("--val", type=QUESTIONS, help="Validation questions; by default, a tenth of the training file.")
@click.option("--test", type=QUESTIONS, help="For the overview. If it is the training file, a fifth is held out.")
@options.column
@options.settings
@options.device
@options.weights
@options.overwrite
@options.skip_missing
@slurm_options.slurm
def train_command(request: Request | None, data: "DataFolder | None", **given: Any) -> None:
    """Train a model from the cache. The same command resumes a run that was stopped."""
    from qtgvqa.pipeline.calls import TrainCall

    given["val"] = val_path(given["val"], data)
    given["test"] = test_path(given["test"], data)
    given["run"] = run_path(given["run"], data)
    _execute([TrainCall(**given | stage_two_paths(given, data, "train"))], request)


@click.command("eval")
@click.option("--annotations", type=QUESTIONS, help="The questions to answer.")
@options.cache
@options.finished_run
@options.data
@options.column
@options.out
@options.device
@click.option("--precision", type=PRECISION, help="[default: the run's setting]")
@options.own_model
@options.weights
@options.skip_missing
@slurm_options.slurm
def eval_command(request: Request | None, data: "DataFolder | None", untrained: bool, **given: Any) -> None:
    """Answer questions with a run; write predictions, metrics and a report."""
    from qtgvqa.pipeline.calls import EvalCall

    given["run"] = finished_run_path(given["run"], untrained, data)
    if data and not (given["run"] or given["out"]):
        given["out"] = Path(f"{data.run}-untrained")
    _execute([EvalCall(**given | stage_two_paths(given, data, "test"))], request)


@click.command("all")
@options.data
@options.videos
@options.splits
@options.column
@options.cache
@options.run
@options.out
@options.device
@options.embedding
@options.settings
@options.overwrite
@options.skip_missing
@slurm_options.slurm
@slurm_options.parts
def all_command(request: Request | None, data: "DataFolder | None", **given: Any) -> None:
    """Extract, train and evaluate. With --slurm, each stage is queued to follow the one before."""
    from qtgvqa.pipeline.calls import EvalCall, ExtractCall, TrainCall

    def pick(*names: str) -> Arguments:
        return {name: given[name] for name in (*names, "cache", "columns", "device", "weights", "skip_missing")}

    train, test = (split_path(given[split], split, data, split) for split in ("train", "test"))
    given |= {"val": val_path(given["val"], data), "run": run_path(given["run"], data)}
    given |= _extraction_paths(given, data)
    files = [file for file in (train, given["val"], test) if file]
    given["tiles"] |= "tiles" in given["config"].reads
    embedding = "backbone", "clips", "frames", "resize", "format", "tiles", "precision", "workers"
    calls: list[StageCall] = [
        ExtractCall(annotations=files, **pick("videos", *embedding)),
        TrainCall(train, test=test, **pick("run", "val", "config", "init_from", "overwrite")),
        EvalCall(test, model=given["config"].model_name, **pick("run", "out")),
    ]
    _execute(calls, request)


def _extraction_paths(given: Arguments, data: "DataFolder | None") -> Arguments:
    return {
        "videos": or_from_data(given["videos"], "videos", data, lambda folder: folder.videos),
        "cache": or_from_data(given["cache"], "cache", data, lambda folder: folder.claim_cache()),
    }


def _execute(calls: Sequence["StageCall"], request: Request | None) -> None:
    if request:
        from qtgvqa.pipeline.cluster.launch import launch
        from qtgvqa.pipeline.cluster.steps import stage_steps

        launch(stage_steps(calls, request), request)
        return
    from qtgvqa.pipeline.calls import check_chain

    if len(calls) > 1:
        check_chain(calls)
    for call in calls:
        call()


COMMANDS = [extract_command, train_command, eval_command, all_command]
