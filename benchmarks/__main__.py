"""Runs the benchmarks one after another and prints their tables."""

import os
from pathlib import Path

import click

from benchmarks import asking, commands, extraction, memory, scale, text, training
from benchmarks.machine import Machine

PARTS = ("extraction", "text", "training", "models", "scale", "commands", "ask", "memory")
_REFERENCE_DATA = os.environ.get("QTGVQA_TEST_DATA")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--videos", type=click.Path(exists=True, path_type=Path), help="Time these, not generated ones.")
@click.option(
    "--nextqa",
    type=click.Path(exists=True, path_type=Path),
    default=_REFERENCE_DATA and f"{_REFERENCE_DATA}/nextqa/test.csv",
    help="A CSV file of NExT-QA, whose sentences replace generated ones.",
)
@click.option("--times", default=1, help="The size of the scale part, in SUTD-TrafficQAs.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--random-weights", is_flag=True, help="For a machine that cannot download CLIP.")
def main(
    parts: tuple[str, ...], videos: Path | None, nextqa: Path | None, times: int, device: str, random_weights: bool
) -> None:
    """Run PARTS, by default all. Generated inputs are kept in data/bench."""
    machine = Machine(device, random_weights, Path("data/bench"))
    click.echo(machine.describe())
    benchmarks = {
        "extraction": lambda: extraction.run(machine, videos),
        "text": lambda: text.run(machine, nextqa),
        "training": lambda: training.run(machine),
        "scale": lambda: scale.run(machine, times),
        "models": lambda: training.compare_models(machine),
        "commands": lambda: commands.run(machine),
        "ask": lambda: asking.run(machine),
        "memory": lambda: memory.run(machine),
    }
    for part in parts or PARTS:
        click.echo()
        for index, row in enumerate(benchmarks[part]()):
            click.echo(f"| {' | '.join(row)} |" + ("" if index else "\n" + "|---" * len(row) + "|"))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
