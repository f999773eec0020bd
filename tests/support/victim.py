"""Commands forked from a process that has done the imports, so that a kill falls into their work."""

import multiprocessing
import time

from qtgvqa.cache import writer
from qtgvqa.pipeline.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "qtgvqa.pipeline.cli",
        "qtgvqa.pipeline.calls",
        "qtgvqa.pipeline.train",
        "qtgvqa.pipeline.evaluate",
        "qtgvqa.features.clip.encoder",
        "torch._dynamo",
    ]
)


def _run(arguments):
    writer._MAX_UNSAVED_SECONDS = 0  # a shard for each record, so that kills also fall into writes
    main(arguments)


def start(*arguments):
    process = _CONTEXT.Process(target=_run, args=([str(argument) for argument in arguments],))
    process.start()
    return process


def run_and_kill(arguments, delay, after=lambda: True):
    """Whether the command was still running `delay` seconds after `after` became true."""
    process = start(*arguments)
    while process.is_alive() and not after():
        time.sleep(0.002)
    process.join(delay)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode == -9
