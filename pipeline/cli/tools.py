"""The commands beside the stages."""

import json
from pathlib import Path
from typing import Any

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, PRECISION
from qtgvqa.pipeline.cluster.request import LOGS


@click.command("score")
@click.option("--annotations", type=FILE, required=True, help="Questions with their answers.")
@click.option(
    "--predictions",
    type=FILE,
    required=True,
    help="A CSV file of record_id,predicted_answer, or the data set's own format.",
)
@click.option("--skip-missing", is_flag=True, help="Go on without the questions that lack one, and count them.")
@options.as_json
def score_command(annotations: Path, predictions: Path, skip_missing: bool, as_json: bool) -> None:
    """Compute the metrics of a predictions file from anywhere."""
    from qtgvqa.pipeline.reports.table import format_table
    from qtgvqa.pipeline.score import score

    metrics = score(annotations, predictions, skip_missing=skip_missing)
    click.echo(json.dumps(metrics, indent=2) if as_json else format_table(metrics))


@click.command("ask")
@click.argument("video", type=FILE)
@click.option("--run", type=FOLDER, required=True, help="A finished run's folder.")
@click.option("--question", required=True)
@click.option("--option", "choices", multiple=True, required=True, help="Give at least two.")
@click.option("--type", "type_name", metavar="NAME", help="[default: predicted from the question]")
@click.option("--segment", type=(float, float), metavar="START END", help="Only these seconds of the video.")
@click.option("--strip", type=FILE, help="Save a picture of the clips, and of how much each mattered.")
@options.as_json
@options.device
@click.option("--precision", type=PRECISION, default="auto", show_default=True, help="CLIP's.")
@options.weights
@options.own_model
def ask_command(
    video: Path, question: str, choices: tuple[str, ...], type_name: str | None, as_json: bool, **given: Any
) -> None:
    """Answer a question about a video, with each option's probability."""
    from dataclasses import asdict

    from qtgvqa.pipeline.ask import Answerer

    extras = {name: given.pop(name) for name in ("segment", "strip")}
    answer = Answerer(**given).ask(video, question, choices, type_name, **extras)
    if as_json:
        click.echo(json.dumps({"answer": answer.answer} | asdict(answer), indent=2))
        return
    for index, (option, chance) in enumerate(zip(answer.options, answer.probabilities, strict=True)):
        click.echo(f"{'>' if index == answer.index else ' '} {chance:6.1%}  {option}")
    assumed = ", assumed from the question; --type sets it" if answer.type_is_predicted else ""
    click.echo(f"Type: {answer.type}{assumed}.")


@click.command("jobs")
@slurm_options.logs
@click.option("--wait", is_flag=True, help="Follow the jobs to their end. Ctrl-C leaves them running.")
@click.option("--cancel", is_flag=True, help="Cancel those that have not ended.")
def jobs_command(logs: Path | None, wait: bool, cancel: bool) -> None:
    """Show the latest Slurm submission: each job's state, results, or cause of failure."""
    from qtgvqa.pipeline.cluster.watch import Submission

    submission = Submission(logs or LOGS)
    if cancel:
        click.echo(f"Cancelled {submission.cancel():,} jobs of {submission.folder}.")
        return
    if wait:
        submission.wait()
    else:
        submission.refresh()
    submission.show_states()
    submission.show_results()


@click.command("demo")
@click.option("--size", type=click.Choice(["small", "large"]), default="small", show_default=True)
@options.device
@options.weights
@options.overwrite
def demo_command(size: str, device: str, weights: Path | None, overwrite: bool) -> None:
    """Render a traffic data set under data/, then extract, train and evaluate."""
    from qtgvqa.pipeline.demo.run import run_demo

    run_demo(size, device, weights, overwrite)


COMMANDS = [ask_command, score_command, jobs_command, demo_command]
