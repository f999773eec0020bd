"""The commands beside the paper's three stages, on a hundredth of SUTD-TrafficQA's size and on all of it."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.dataset import sutd_sized_dataset
from benchmarks.machine import Machine, Row, Usage, run_command


def run(machine: Machine) -> Iterator[Row]:
    small, large = (_usages(machine, sutd_sized_dataset(machine.folder, times)) for times in (0.01, 1))
    yield "Command", "A hundredth, seconds", "SUTD-TrafficQA's size, seconds", "GB"
    for name, usage in large.items():
        yield name, f"{small[name].seconds:.1f}", f"{usage.seconds:.1f}", f"{usage.peak_gigabytes:.1f}"


def _usages(machine: Machine, data: Path) -> dict[str, Usage]:
    with TemporaryDirectory(dir=machine.folder) as name:
        scratch, places = Path(name), ["--data", data, "--cache", data / "cache"]
        inputs = [*places, "--device", machine.device.type]
        stage_two, tuned = [*inputs, "--run", scratch / "run"], ["--run", scratch / "tuned"]
        exported = scratch / "model.safetensors"
        grid = ["--model", "blind", "--epochs", 1, "--set", "hidden=8,16,32"]
        scored = ["--annotations", data / "test.jsonl", "--predictions", scratch / "run/predictions.csv"]
        commands: dict[str, list[object]] = {
            "`extract` with nothing to do": ["extract", *places],
            "`train --model qtg-plus --epochs 1`": ["train", *stage_two, "--model", "qtg-plus", "--epochs", 1],
            "`eval` of that run": ["eval", *stage_two],
            "`score`": ["score", *scored],
            "`export`": ["export", scratch / "run", "--out", exported],
            "`eval` of that file": ["eval", *inputs, "--run", exported],
            "`eval --untrained`": ["eval", *inputs, "--untrained", "--out", scratch / "untrained"],
            "`train --init-from`, one epoch": ["train", *inputs, *tuned, "--init-from", exported, "--epochs", 1],
            "`compare`, with one run still to answer": ["compare", scratch / "run", scratch / "tuned"],
            "`eval` of the second run": ["eval", *inputs, *tuned],
            "`compare`, with both evaluated": ["compare", scratch / "run", scratch / "tuned"],
            "`sweep` of three short runs": ["sweep", *inputs, "--out", scratch / "sweep", *grid],
            "`cache verify`": ["cache", "verify", *places],
            "`cache convert`": ["cache", "convert", *places, "--out", scratch / "zarr"],
            "`cache export`": ["cache", "export", *places, "--out", scratch / "a.h5"],
            "`cache import`": ["cache", "import", scratch / "a.h5", "--data", data, "--cache", scratch / "imported"],
        }
        return {name: run_command(*command) for name, command in commands.items()}
