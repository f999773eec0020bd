"""The commands beside the stages."""

import json
from pathlib import Path

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE
from qtgvqa.pipeline.cluster.request import LOGS


@click.command("score")
@click.option("--annotations", type=FILE, required=True, help="Questions with their answers.")
@click.option("--predictions", type=FILE, required=True, help="A CSV file: record_id,predicted_answer.")
@click.option("--skip-missing", is_flag=True, help="Go on without the questions that lack one, and count them.")
@options.as_json
def score_command(annotations: Path, predictions: Path, skip_missing: bool, as_json: bool) -> None:
    """Compute the metrics of a predictions file from anywhere."""
    from qtgvqa.pipeline.reports.table import format_table
    from qtgvqa.pipeline.score import score

    metrics = score(annotations, predictions, skip_missing=skip_missing)
    click.echo(json.dumps(metrics, indent=2) if as_json else format_table(metrics))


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
    submission.wait() if wait else submission.refresh()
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


COMMANDS = [score_command, jobs_command, demo_command]
