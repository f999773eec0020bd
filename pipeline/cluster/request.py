"""What to run, and what to ask Slurm for."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

LOGS = Path("runs/slurm")
WARNING_SECONDS = 60  # before the time limit; Slurm may warn up to a minute earlier still
MIN_MINUTES = 3


class Step(NamedTuple):
    """Commands that may run side by side, once the step before has succeeded."""

    name: str
    commands: list[list[str]]  # the arguments of qtgvqa
    max_gpus: int | None = 1  # that one command can use
    needs_success: bool = True  # False: it starts once the step before has ended in any way


class Request(NamedTuple):
    partition: str | None = None
    gpus: int = 0
    cpus: int | None = None
    memory: str | None = None
    minutes: int = 60
    sbatch: Mapping[str, str | bool] = {}
    parts: int = 4
    detaches: bool = False
    logs: Path = LOGS

    @property
    def names_gpus(self) -> bool:
        """Through sbatch's own options."""
        return any(
            key.startswith("gpus") or (key == "gres" and "gpu" in str(value)) for key, value in self.sbatch.items()
        )

    def sbatch_options(self, step: Step) -> dict[str, str | int | bool]:
        gpus = min(self.gpus, step.max_gpus if step.max_gpus is not None else self.gpus)
        cpus = self.cpus or 8 * (gpus or self.names_gpus) or 2
        options: dict[str, str | int | bool] = {"cpus_per_task": cpus}
        if not any(key.startswith("mem") for key in self.sbatch):
            options["mem"] = self.memory or f"{4 + cpus}G"
        if gpus:
            options["gres"] = f"gpu:{gpus}"
        if self.partition:
            options["partition"] = self.partition
        return options | dict(self.sbatch)


def command_line(name: str, **options: object) -> list[str]:
    """A list is a repeated option. With "=", a value that starts with a dash stays a value."""
    words = [name]
    for key, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return words
