"""Submits steps through submitit, each depending on the one before."""

import json
import os
import re
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from secrets import token_hex

import submitit
from submitit.core.utils import FailedJobError

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.cluster.job import JobFiles, NodeJob
from qtgvqa.pipeline.cluster.queue import cancel
from qtgvqa.pipeline.cluster.request import WARNING_SECONDS, Request, Step
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError

RECORD = "jobs.json"
SUBMITIT_FOLDER = "submitit"
_MAX_TIME_OUTS = 50
_USER_DEFAULTS = ("account", "constraint", "partition", "qos", "reservation", "wckey")


def submit(steps: Sequence[Step], request: Request) -> Path:
    """Returns the submission's folder. If Slurm refuses a step, the earlier ones are cancelled."""
    folder = request.logs.absolute() / f"{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(2)}"
    if character := re.search(r"[%\\\n]", str(folder)):
        raise InputError(f"{folder}: Slurm cannot log to a path with {character[0]!r}. Name another with --logs.")
    folder.mkdir(parents=True)
    jobs: list[dict[str, str]] = []
    try:
        for step in steps:
            previous_array = jobs[-1]["id"].partition("_")[0] if jobs else None
            jobs += _submit_step(step, request, folder, previous_array)
        write_atomically(folder / RECORD, json.dumps(jobs, indent=2).encode())
    except BaseException:
        cancel(job["id"] for job in reversed(jobs))
        raise
    return folder


def _variables_to_keep(options: Mapping[str, object]) -> dict[str, str]:
    """The way to the controller, and the user's defaults, which in sbatch would win over an option."""
    defaults = [f"SBATCH_{name.upper()}" for name in _USER_DEFAULTS if name not in options]
    starts = "SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"
    return {name: value for name, value in os.environ.items() if name in defaults or name.startswith(starts)}


def _submit_step(step: Step, request: Request, folder: Path, after: str | None) -> list[dict[str, str]]:
    options = request.sbatch_options(step)
    resources = " ".join(f"{key.replace('_', '-')}={value}" for key, value in options.items())
    if after:
        options["dependency"] = f"{'afterok' if step.needs_success else 'afterany'}:{after}"
    python = shlex.join([sys.executable, "-P"])  # so that no file in the working folder stands in for a library
    executor = submitit.SlurmExecutor(folder / SUBMITIT_FOLDER, max_num_timeout=_MAX_TIME_OUTS, python=python)
    executor.update_parameters(
        job_name=f"qtgvqa-{step.name}",
        time=request.minutes,
        signal_delay_s=WARNING_SECONDS,
        stderr_to_stdout=True,
        wckey=None,
        srun_args=["--ntasks=1", f"--cpus-per-task={options['cpus_per_task']}"],  # Slurm 22.05 does not pass it on
        additional_parameters={"requeue": True, "kill_on_invalid_dep": "yes"} | options,
    )
    labels = [f"{step.name}-{index}" for index in range(len(step.calls))] if len(step.calls) > 1 else [step.name]
    calls = dict(zip(labels, step.calls, strict=True))
    try:
        # From within another job, its variables would mislead srun.
        kept = _variables_to_keep(options)
        with submitit.helpers.clean_env():
            os.environ.update(kept)
            jobs = executor.submit_array([NodeJob(call, JobFiles(folder, label)) for label, call in calls.items()])
    except FailedJobError as error:
        raise InputError(f"Slurm refused the {step.name} job ({resources}): {str(error).strip()}") from error
    array = f", an array of {len(jobs)}" if len(jobs) > 1 else ""
    say(f"Submitted {step.name} as job {jobs[0].job_id.partition('_')[0]}{array}: {resources} time={request.minutes}")
    return [
        {"label": label, "step": step.name, "id": job.job_id, "command": repr(call)}
        for job, (label, call) in zip(jobs, calls.items(), strict=True)
    ]
