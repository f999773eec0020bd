"""Whole commands on a data set of SUTD-TrafficQA's size, or a multiple of it."""

import re
from collections.abc import Iterator

from benchmarks.dataset import sutd_sized_dataset
from benchmarks.machine import Machine, Row, Usage, run_command


def run(machine: Machine, times: int) -> Iterator[Row]:
    folder = sutd_sized_dataset(machine.folder, times)
    places = ["--data", folder, "--cache", folder / "cache", "--device", machine.device.type]
    run = ["--run", folder / "run"]
    pace = ""

    def has_made_steps(messages: str) -> bool:
        nonlocal pace
        pace = "".join(re.findall(r"[\d.]+(?:step/s|s/step)", messages)[-1:])
        return bool(pace)

    yield "Command", "Seconds", "Peak memory, GB"
    yield _row("`--help`", min(run_command("--help") for _ in range(3)))
    yield _row("Rerunning the extraction", run_command("extract", *places))
    train = ["train", *places, *run, "--overwrite"]
    start = run_command(*train, stop_when=lambda messages: "training:" in messages)
    yield _row("Training, up to the first step", start)
    if machine.device.type == "cuda":
        yield _row("Training, all 50 epochs", run_command(*train))
    else:
        steps = run_command(*train, stop_when=has_made_steps)
        yield _row(f"The same and 20 s of steps, at {pace}", steps)
        run_command(*train, "--annotations", folder / "few.jsonl", "--epochs", 1)
    yield _row("Evaluating", run_command("eval", *places, *run))


def _row(name: str, usage: Usage) -> Row:
    return name, f"{usage.seconds:.2f}", f"{usage.peak_gigabytes:.1f}" if usage.peak_gigabytes else ""
