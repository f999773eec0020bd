"""The qtgvqa command. Each stage is imported when it runs, so that --help is quick."""

import gc
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.features.errors import WeightsError
from qtgvqa.pipeline.errors import InputError, WorkFailedError

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.folder import DataFolder

_FILE = click.Path(dir_okay=False, path_type=Path)
_PRECISION = click.Choice(["auto", "fp32"])
_FOLDER = click.Path(file_okay=False, path_type=Path)


class _Stages(click.Group):
    """Turns the errors that users can act on into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as on Ctrl-C
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Exception as error:
            from qtgvqa.cache import CacheError

            if not isinstance(error, CacheError | InputError | OSError | WeightsError | WorkFailedError):
                raise
            message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
            click.echo(f"Error: {message}", err=True)
            ctx.exit(1 if isinstance(error, OSError | WorkFailedError) else 2)
        finally:
            signal.signal(signal.SIGTERM, previous)


def _parse_part(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N, with I from 0 to N-1")
    return int(match[1]), int(match[2])


def _parse_data(_context: click.Context, _option: click.Parameter, path: Path | None) -> "DataFolder | None":
    from qtgvqa.pipeline.datasets.folder import DataFolder

    return DataFolder(path) if path else None


def _or_from_data(
    given: Path | None, option: str, data: "DataFolder | None", find: Callable[["DataFolder"], Path]
) -> Path:
    if given:
        return given
    if data is None:
        raise click.UsageError(f"Give --{option}, or --data (make: DATA=DIR).")
    return find(data)


_data = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=_parse_data,
    help="A data folder, which gives every other path its default.",
)
_cache = click.option("--cache", type=_FOLDER, help="The feature cache's folder.")
_run = click.option("--run", type=_FOLDER, help="The run's folder.")
_device = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
_overwrite = click.option("--overwrite", is_flag=True, help="Delete the run in the folder and start again.")
_weights = click.option("--weights", type=_FILE, help="A local copy of CLIP's weights, in place of the download.")


@click.group(cls=_Stages, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qtgvqa")
def main() -> None:
    """Multiple-choice video question answering on frozen CLIP features."""
    gc.set_threshold(100_000)  # questions and records stay for good, so frequent collections only cost time


@main.command("extract")
@click.option("--videos", type=_FOLDER, help="The folder that video names start from.")
@_cache
@click.option("--annotations", type=_FILE, multiple=True, help="Embed what this file needs. May be repeated.")
@_data
@click.option("--train", type=_FILE, help="In place of the data folder's training file.")
@click.option("--val", type=_FILE, help="In place of the data folder's validation file.")
@click.option("--test", type=_FILE, help="In place of the data folder's test file.")
@click.option("--part", default="0/1", metavar="I/N", callback=_parse_part, help="Do part I of N, counted from 0.")
@_device
@click.option("--precision", type=_PRECISION, default="auto", show_default=True)
@_weights
@click.option("--workers", type=click.IntRange(1, 1024), help="Decoding processes; by default, to suit the cores.")
def extract_command(
    videos: Path | None,
    cache: Path | None,
    annotations: tuple[Path, ...],
    data: "DataFolder | None",
    train: Path | None,
    val: Path | None,
    test: Path | None,
    **options: Any,
) -> None:
    """Embed videos and sentences into the cache. A rerun does only what is missing."""
    from qtgvqa.pipeline.extract import extract
    from qtgvqa.pipeline.reports.console import show_extraction

    given = {split: file for split, file in {"train": train, "val": val, "test": test}.items() if file}
    files = [
        *annotations,
        *(data.all_annotations(given) if data and not annotations else given.values()),
    ]
    videos = _or_from_data(videos, "videos", data, lambda folder: folder.videos)
    cache = _or_from_data(cache, "cache", data, lambda folder: folder.claim_cache())
    show_extraction(extract(videos, cache, files, **options), videos, cache)


@main.command("train")
@click.option("--annotations", type=_FILE, help="The training questions.")
@_cache
@_run
@_data
@click.option("--val", type=_FILE, help="Validation questions; by default, a tenth of the training file.")
@click.option("--model", metavar="NAME", help="[default: qtg]")
@click.option("--epochs", type=int, help="[default: 50]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--preset", "presets", multiple=True, metavar="NAME", help="A named group of settings.")
@click.option("--config", type=_FILE, help="A TOML file of settings.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting. May be repeated.")
@_device
@_overwrite
def train_command(
    annotations: Path | None,
    cache: Path | None,
    run: Path | None,
    data: "DataFolder | None",
    val: Path | None,
    presets: tuple[str, ...],
    config: Path | None,
    assignments: tuple[str, ...],
    device: str,
    overwrite: bool,
    **settings: object,
) -> None:
    """Train a model from the cache. The same command resumes a run that was stopped."""
    if data:
        val = val or data.find("val")
    annotations = _or_from_data(annotations, "annotations", data, lambda folder: folder.annotations("train"))
    cache = _or_from_data(cache, "cache", data, lambda folder: folder.cache)
    run = _or_from_data(run, "run", data, lambda folder: folder.run)

    from qtgvqa.pipeline.config import resolve_config
    from qtgvqa.pipeline.reports.console import show_training
    from qtgvqa.pipeline.train import train

    resolved = resolve_config(presets, config, assignments, settings)
    show_training(train(annotations, cache, run, resolved, val=val, device=device, overwrite=overwrite), run)


@main.command("eval")
@click.option("--annotations", type=_FILE, help="The questions to answer.")
@_cache
@_run
@_data
@click.option("--out", type=_FOLDER, help="Where the results go; by default, the run's folder.")
@_device
@click.option("--precision", type=_PRECISION, help="[default: the run's setting]")
def eval_command(
    annotations: Path | None,
    cache: Path | None,
    run: Path | None,
    data: "DataFolder | None",
    out: Path | None,
    **options: str,
) -> None:
    """Answer questions with a run; write predictions, metrics and a report."""
    annotations = _or_from_data(annotations, "annotations", data, lambda folder: folder.annotations("test"))
    cache = _or_from_data(cache, "cache", data, lambda folder: folder.cache)
    run = _or_from_data(run, "run", data, lambda folder: folder.run)

    from qtgvqa.pipeline.evaluate import evaluate
    from qtgvqa.pipeline.reports.console import show_evaluation

    show_evaluation(evaluate(annotations, cache, run, out, **options))


@main.command("score")
@click.option("--annotations", type=_FILE, required=True, help="Questions with their answers.")
@click.option("--predictions", type=_FILE, required=True, help="A CSV file: record_id,predicted_answer.")
@click.option("--json", "as_json", is_flag=True, help="Print the object of metrics.json, not a table.")
def score_command(annotations: Path, predictions: Path, as_json: bool) -> None:
    """Compute the metrics of a predictions file from anywhere."""
    import json

    from qtgvqa.pipeline.reports.table import format_table
    from qtgvqa.pipeline.score import score

    metrics = score(annotations, predictions)
    click.echo(json.dumps(metrics, indent=2) if as_json else format_table(metrics))


@main.command("demo")
@click.option("--size", type=click.Choice(["small", "large"]), default="small", show_default=True)
@_device
@_weights
@_overwrite
def demo_command(size: str, device: str, weights: Path | None, overwrite: bool) -> None:
    """Render a traffic data set under data/, then extract, train and evaluate."""
    from qtgvqa.pipeline.demo.run import run_demo

    run_demo(size, device, weights, overwrite)
