"""How many cores this process may use."""

import os


def usable_cores() -> int:
    """A job has only some of its node's cores, and not every cluster enforces that."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, int(os.environ.get("SLURM_CPUS_PER_TASK", visible)))
