"""How many cores, and how much memory, this process may use. A job has only a part of its node."""

import os
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_cores() -> int:
    """Not every cluster enforces a job's share."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, int(os.environ.get("SLURM_CPUS_PER_TASK", visible)))


def usable_bytes() -> int:
    limits = [psutil.virtual_memory().available]
    # Slurm counts in MiB, and 0 stands for the whole node.
    limits.append(int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20)
    limits.append(int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * usable_cores() << 20)
    if _CONTAINER_LIMIT.exists():
        limits.append(int(_CONTAINER_LIMIT.read_text().replace("max", "0")))
    return min(limit for limit in limits if limit)
