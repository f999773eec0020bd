"""The commands beside the stages."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options, slurm_options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, QUESTIONS, RUN
from qtgvqa.pipeline.cli.paths import finished_run_path, or_from_data, stage_two_paths
from qtgvqa.pipeline.cluster.request import LOGS

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder


@click.command("score")
@click.option("--annotations", type=QUESTIONS, required=True, help="Questions with their answers.")
@click.option(
    "--predictions",
    type=FILE,
    required=True,
    help="A CSV file of record_id,predicted_answer, or the data set's own format.",
)
@click.option("--skip-missing", is_flag=True, help="Go on without the questions that lack one, and count them.")
@options.column
@options.as_json
def score_command(annotations: Path, predictions: Path, as_json: bool, **given: Any) -> None:
    """Compute the metrics of a predictions file from anywhere."""
    from qtgvqa.pipeline.reports.table import format_table
    from qtgvqa.pipeline.score import score

    metrics = score(annotations, predictions, **given)
    click.echo(json.dumps(metrics, indent=2) if as_json else format_table(metrics))


@click.command("review")
@click.option("--annotations", type=QUESTIONS, help="The questions to show.")
@options.videos
@options.cache
@options.finished_run
@options.data
@options.column
@click.option("--out", type=FOLDER, help="For the page and its pictures.  [default: RUN-review]")
@options.device
@options.own_model
@options.weights
@options.skip_missing
def review_command(data: "DataFolder | None", untrained: bool, **given: Any) -> None:
    """Write a page that shows each test question with its clips, the probabilities, and the clips that mattered."""
    from qtgvqa.pipeline.common.console import show_failures
    from qtgvqa.pipeline.review import review

    given |= stage_two_paths(given, data, "test")
    given["videos"] = or_from_data(given["videos"], "videos", data, lambda folder: folder.videos)
    given["run"] = finished_run_path(given["run"], untrained, data)
    result = review(**given)
    show_failures(result.failures, skip_missing=True)
    click.echo(f"Review: {result.page}")


@click.command("export")
@click.argument("run", type=RUN)
@click.option("--out", type=FILE, required=True, metavar="FILE.safetensors", help="The file to write.")
def export_command(run: Path, out: Path) -> None:
    """Write a finished run as one file to share. It holds no video names, questions or paths."""
    from qtgvqa.pipeline.export import export

    export(run, out)
    click.echo(f"{out} holds the model of {run} ({out.stat().st_size / 1e6:,.1f} MB).")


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


COMMANDS = [score_command, review_command, export_command, jobs_command, demo_command]
