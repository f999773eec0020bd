"""What Slurm knows of the user's jobs. squeue works on every cluster; sacct needs accounting."""

import os
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from qtgvqa.pipeline.common.errors import WorkFailedError

# squeue forgets a job some minutes after it has reached one of these.
_END_STATES = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT".split()


class Entry(NamedTuple):
    state: str
    reason: str
    script: str  # its path

    @property
    def has_ended(self) -> bool:
        return self.state in _END_STATES


def read_queue() -> dict[str, Entry]:
    """By job id, with a line for each job of an array."""
    lines = _slurm("squeue", "--me", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r|%o")
    rows = (line.split("|", 3) for line in lines.splitlines() if line.count("|") >= 3)
    return {job: Entry(*fields) for job, *fields in rows}


def cancel(job_ids: Iterable[str]) -> None:
    if job_ids := list(job_ids):
        _slurm("scancel", "--quiet", *job_ids)


def _slurm(*command: str) -> str:
    # These variables would narrow the list of jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode:
        raise WorkFailedError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
