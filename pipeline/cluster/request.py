"""What to run, and what to ask Slurm for."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

LOGS = Path("runs/slurm")
WARNING_SECONDS = 60  # before the time limit; Slurm may warn up to a minute earlier still
MIN_MINUTES = 3
_CPUS_PER_GPU, _CPUS_WITHOUT_GPU = 8, 2


class Step(NamedTuple):
    """Calls that may run side by side, once the step before has succeeded."""

    name: str
    calls: Sequence[Callable[[], object]]
    uses_several_gpus: bool = False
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
    def named_gpus(self) -> int:
        """How many it asks for through sbatch's own options."""
        return max((count for key, value in self.sbatch.items() for count in _gpu_counts(key, value)), default=0)

    def sbatch_options(self, step: Step) -> dict[str, str | int | bool]:
        gpus, named_gpus = self.gpus, self.named_gpus
        given = dict(self.sbatch)
        if not step.uses_several_gpus:
            gpus, named_gpus = min(gpus, 1), min(named_gpus, 1)
            given = {key: _with_one_gpu(key, value) for key, value in given.items()}
        default_cpus = max(_CPUS_PER_GPU * (named_gpus or gpus), _CPUS_WITHOUT_GPU)
        cpus = self.cpus or default_cpus
        options: dict[str, str | int | bool] = {"cpus_per_task": cpus}
        if not any(key.startswith("mem") for key in given):
            options["mem"] = self.memory or f"{4 + cpus}G"
        if gpus and not named_gpus:
            given["gres"] = f"gpu:{gpus},{given['gres']}" if "gres" in given else f"gpu:{gpus}"
        if self.partition:
            options["partition"] = self.partition
        return options | given


def _gpu_entries(key: str) -> re.Pattern[str] | None:
    """Matches each GPU entry in the value of an sbatch option, as its kind and its count."""
    if key == "gres":
        return re.compile(r"(?<![^,])((?:gres[:/])?gpu(?::(?!\d+(?:,|$))[^:,]+)?)(?::(\d+))?(?![^,])")
    if key in ("gpus", "gpus_per_node", "gpus_per_socket", "gpus_per_task"):
        return re.compile(r"(?<![^,])(?:([^:,]+):)?(\d+)(?![^,])")
    return None


def _gpu_counts(key: str, value: str | bool) -> list[int]:
    entries = _gpu_entries(key)
    return [int(count or 1) for _, count in entries.findall(str(value))] if entries else []


def _with_one_gpu(key: str, value: str | bool) -> str | bool:
    if max(_gpu_counts(key, value), default=0) < 2 or not (entries := _gpu_entries(key)):
        return value
    return entries.sub(lambda entry: f"{entry[1]}:1" if entry[1] else "1", str(value))
