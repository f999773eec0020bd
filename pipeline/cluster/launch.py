"""Runs steps on Slurm, from submission to results."""

import shlex
from collections.abc import Sequence

import click

from qtgvqa.pipeline.cluster.request import Request, Step
from qtgvqa.pipeline.cluster.submit import submit
from qtgvqa.pipeline.cluster.watch import Submission
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import Terminated, WorkFailedError


def launch(steps: Sequence[Step], request: Request) -> None:
    submission = Submission(submit(steps, request))
    command = shlex.join(["qtgvqa", "jobs", "--logs", str(submission.folder)])
    if request.detaches:
        click.echo(f"`{command}` shows how the jobs stand.")
        return
    say(f"Ctrl-C cancels the jobs. If this terminal closes they go on, and `{command}` shows them.")
    try:
        submission.wait()
    except Terminated as error:  # as when the login node shuts down
        raise WorkFailedError(f"no longer following the jobs, which go on. `{command}` shows them.") from error
    except KeyboardInterrupt:
        submission.cancel()
        raise
    submission.show_results()
