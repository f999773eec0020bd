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
        stage_two = [*places, "--run", scratch, "--device", machine.device.type]
        scored = ["--annotations", data / "test.jsonl", "--predictions", scratch / "predictions.csv"]
        commands: dict[str, list[object]] = {
            "`extract` with nothing to do": ["extract", *places],
            "`train --model qtg-plus --epochs 1`": ["train", *stage_two, "--model", "qtg-plus", "--epochs", 1],
            "`eval` of that run": ["eval", *stage_two],
            "`score`": ["score", *scored],
            "`cache verify`": ["cache", "verify", *places],
            "`cache convert`": ["cache", "convert", *places, "--out", scratch / "zarr"],
            "`cache export`": ["cache", "export", *places, "--out", scratch / "a.h5"],
            "`cache import`": ["cache", "import", scratch / "a.h5", "--data", data, "--cache", scratch / "imported"],
        }
        return {name: run_command(*command) for name, command in commands.items()}
