"""Follows a submission, and brings each job's results, or the cause of its failure, to the user."""

import json
import time
from pathlib import Path

import click

from qtgvqa.pipeline.cluster.job import JobFiles
from qtgvqa.pipeline.cluster.queue import Entry, cancel, read_queue
from qtgvqa.pipeline.cluster.submit import RECORD, SUBMITIT_FOLDER
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError

_MAX_POLL_SECONDS = 30
_PATIENCE_SECONDS = 900  # with a controller that does not answer
_LINES_OF_CAUSE = 15


class Job:
    def __init__(self, folder: Path, record: dict[str, str]) -> None:
        self.label, self.id = record["label"], record["id"]
        self.files = JobFiles(folder, self.label)
        self._slurm_log = folder / SUBMITIT_FOLDER / f"{self.id}_0_log.out"
        self._bytes_passed_on = 0
        self.entry: Entry | None = None  # None once Slurm has forgotten the job

    @property
    def has_ended(self) -> bool:
        return self.entry is None or self.entry.has_ended

    @property
    def state(self) -> str:
        if self.entry and not self.has_ended:
            reason = "" if self.entry.reason == "None" else f" ({self.entry.reason})"
            return self.entry.state.lower() + reason
        if _read(self.files.status) == "0" or (self.entry and self.entry.state == "COMPLETED"):
            return "done"
        has_started = self._slurm_log.exists() or (self.entry and self.entry.state != "CANCELLED")
        return "failed" if has_started else "cancelled before it started"

    def new_messages(self) -> list[str]:
        try:
            with self.files.messages.open("rb") as file:
                file.seek(self._bytes_passed_on)
                content = file.read()
        except FileNotFoundError:
            return []
        self._bytes_passed_on += len(content)
        return _lines(content.decode(errors="replace"))

    def cause(self) -> str:
        if error := _read(self.files.error):
            return error
        if status := _read(self.files.status):
            summary = f"It ended with status {status}."
        elif self.entry and self.entry.state not in ("FAILED", "OUT_OF_MEMORY"):
            summary = f"Slurm ended it as {self.entry.state}."
        else:
            summary = "It was killed, or could not start. If it ran out of memory, raise --memory."
        messages = _lines(_read(self.files.messages))
        slurm_lines = [line for line in _lines(_read(self._slurm_log)) if not line.startswith("submitit ")]
        return "\n".join([summary, *messages[-_LINES_OF_CAUSE:], *slurm_lines[-_LINES_OF_CAUSE:]])


class Submission:
    def __init__(self, folder: Path) -> None:
        """`folder` is a submission's own or, for the latest one, that of all logs."""
        records = sorted(folder.glob(RECORD)) or sorted(folder.glob(f"*/{RECORD}"), key=lambda p: p.stat().st_mtime_ns)
        if not records:
            raise InputError(f"{folder}: holds no submission. A command with --slurm makes one.")
        self.folder = records[-1].parent
        self._name = self.folder.resolve().name
        self.jobs = [Job(self.folder, record) for record in json.loads(records[-1].read_bytes())]

    def refresh(self) -> None:
        queue = read_queue()
        for job in self.jobs:
            entry = queue.get(job.id)
            # Ids are used again, and the logs may be from another cluster.
            job.entry = entry if entry and f"/{self._name}/" in entry.script else None

    def cancel(self) -> int:
        """Returns how many had not ended."""
        self.refresh()
        job_ids = [job.id for job in reversed(self.jobs) if not job.has_ended]
        cancel(job_ids)
        return len(job_ids)

    def wait(self) -> None:
        """Passes on the jobs' messages and changes of state until all have ended."""
        started = answered = time.monotonic()
        states: dict[str, str] = {}
        ended_before = False
        while True:
            try:
                self.refresh()
            except WorkFailedError as error:
                if time.monotonic() - answered > _PATIENCE_SECONDS:
                    raise WorkFailedError(f"{error}. The jobs may still run; `qtgvqa jobs` shows them.") from error
            else:
                answered = time.monotonic()
                for job in self.jobs:
                    for line in job.new_messages():
                        say(f"[{job.label}] {line}")
                    state = job.state
                    if states.get(job.label) != state:
                        states[job.label] = state
                        say(f"[{job.label}] Job {job.id} is {state}.")
                # Twice, since a job that is being requeued may show as ended for a moment.
                has_ended = all(job.has_ended for job in self.jobs)
                if has_ended and ended_before:
                    return
                ended_before = has_ended
            time.sleep(0.5 if ended_before else min(1 + (time.monotonic() - started) / 30, _MAX_POLL_SECONDS))

    def show_states(self) -> None:
        click.echo(self.folder)
        for job in self.jobs:
            click.echo(f"  {job.label:<12} {job.id:<12} {job.state}")

    def show_results(self) -> None:
        """Raises WorkFailedError with the cause of each job that failed."""
        for job in self.jobs:
            output = _read(job.files.output)
            if job.has_ended and output:
                click.echo(f"[{job.label}]\n{output}" if len(self.jobs) > 1 else output, nl=False)
        causes = [
            f"{job.label} (job {job.id}) failed: {job.cause()}\nIts log is {job.files.messages}"
            for job in self.jobs
            if job.state == "failed"
        ]
        if never_ran := [job.label for job in self.jobs if job.state.startswith("cancelled")]:
            causes.append(f"Cancelled before the start: {', '.join(never_ran)}.")
        if causes:
            raise WorkFailedError("\n".join(causes))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]
