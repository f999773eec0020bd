"""--slurm and what goes with it."""

import math
import re
import shutil
from functools import wraps
from typing import Any

import click

from qtgvqa.pipeline.cli.options import FOLDER, Command
from qtgvqa.pipeline.cluster.request import LOGS, MIN_MINUTES, Request
from qtgvqa.pipeline.common.errors import InputError


def _parse_time(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(\d{1,4})-(\d{1,4})(?::(\d\d?)(?::(\d\d?))?)?", text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    elif match := re.fullmatch(r"(?:(\d{1,4}):(?=\d+:))?(\d{1,7})(?::(\d\d?))?", text):
        days = 0
        hours, minutes, seconds = (int(part or 0) for part in match.groups())
    else:
        raise click.BadParameter("write minutes, HH:MM:SS or DAYS-HH:MM:SS, as for sbatch")
    total = (24 * days + hours) * 60 + minutes + math.ceil(seconds / 60)
    if total < MIN_MINUTES:
        raise click.BadParameter(f"{text} is {total} minutes to Slurm, and a job needs at least {MIN_MINUTES}")
    return total


def _parse_memory(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    # A bare number is megabytes to Slurm, and most often gigabytes to its users.
    if not (match := re.fullmatch(r"(\d{1,9}[MGT])B?|(0)", text.upper())):
        raise click.BadParameter("write a whole number with its unit, such as 16G")
    return match[1] or match[2]


def _parse_sbatch(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict | None:
    matches = [re.fullmatch(r"-*([a-z][a-z_-]*)(?:=(.+))?", text) for text in texts]
    if not all(matches):
        raise click.BadParameter("write KEY=VALUE or KEY, with one of sbatch's long options")
    return {match[1].replace("-", "_"): match[2] or True for match in matches if match} or None


def _parse_partition(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"\S+", text):
        raise click.BadParameter("write its name, or several joined by commas")
    return text


logs = click.option("--logs", type=FOLDER, help=f"The folder for jobs' logs.  [default: {LOGS}]")
parts = click.option("--parts", type=click.IntRange(1, 1000), help="Jobs in the extraction's array.  [default: 4]")


def slurm(command: Command) -> Command:
    """Gives the command `request`, which is None without --slurm."""

    @click.option("--slurm", is_flag=True, help="Run as Slurm jobs. The options below need this one.")
    @click.option("--partition", metavar="NAME", callback=_parse_partition)
    @click.option("--gpus", type=click.IntRange(0, 64), help="For each job.  [default: 1 with --device cuda, or 0]")
    @click.option("--cpus", type=click.IntRange(1, 1024), help="[default: 8 for each GPU, or 2]")
    @click.option("--memory", metavar="SIZE", callback=_parse_memory, help="[default: 4G, and 1G for each CPU]")
    @click.option("--time", "minutes", metavar="TIME", callback=_parse_time, help="Until a requeue.  [default: 60]")
    @click.option("--sbatch", multiple=True, metavar="KEY=VALUE", callback=_parse_sbatch, help="Such as account=lab.")
    @click.option("--no-wait", "detaches", is_flag=True, default=None, help="Submit, and leave the jobs to run.")
    @logs
    @wraps(command)
    def with_request(slurm: bool, **rest: Any) -> None:
        values = {name: rest.pop(name, None) for name in Request._fields}
        given: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
        if given and not slurm:
            options = click.get_current_context().command.params
            first = next(option.opts[0] for option in options if option.name in given)
            raise click.UsageError(f"{first} needs --slurm (make: SLURM=1).")
        if slurm and not shutil.which("sbatch"):
            raise InputError(
                "--slurm needs Slurm's sbatch, which is not on PATH. Run this on the cluster's login node."
            )
        if rest["device"] == "cuda" and not Request(**given).named_gpus:
            given.setdefault("gpus", 1)
        command(request=Request(**given) if slurm else None, **rest)

    return with_request
