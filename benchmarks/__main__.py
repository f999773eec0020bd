"""Runs the benchmarks one after another and prints their tables."""

import os
from pathlib import Path

import click

from benchmarks import asking, commands, extraction, memory, scale, text, training
from benchmarks.machine import Machine

PARTS = ("extraction", "sampling", "text", "training", "models", "scale", "commands", "ask", "folders", "memory")
_PARTS_FOR_A_GPU = ("extraction", "text", "training", "models", "scale")  # the others hardly use it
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
@click.option("--random-weights", is_flag=True, help="For a CPU without CLIP. A GPU is always timed with them.")
def main(
    parts: tuple[str, ...], videos: Path | None, nextqa: Path | None, times: int, device: str, random_weights: bool
) -> None:
    """Run PARTS. Generated inputs, and a summary of the figures, are kept in data/bench."""
    machine = Machine(device, random_weights, Path("data/bench"))
    benchmarks = {
        "extraction": lambda: extraction.run(machine, videos),
        "sampling": lambda: extraction.compare_samplings(machine, videos),
        "text": lambda: text.run(machine, nextqa),
        "training": lambda: training.run(machine),
        "scale": lambda: scale.run(machine, times),
        "models": lambda: training.compare_models(machine),
        "commands": lambda: commands.run(machine),
        "ask": lambda: asking.run(machine),
        "folders": lambda: asking.compare_with_extraction(machine),
        "memory": lambda: memory.run(machine),
    }
    with (machine.folder / "summary.md").open("w", buffering=1) as summary:

        def show(line: str = "") -> None:
            click.echo(line)
            click.echo(line, summary)

        show(machine.describe())
        for part in parts or (PARTS if machine.device.type == "cpu" else _PARTS_FOR_A_GPU):
            show()
            for index, row in enumerate(benchmarks[part]()):
                show(f"| {' | '.join(row)} |" + ("" if index else "\n" + "|---" * len(row) + "|"))
    click.echo(f"\n{summary.name} has these figures. It names your hardware, and no files but those of --videos.")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
