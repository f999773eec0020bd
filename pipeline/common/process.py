"""Sets up the process of a command, or of a job."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from qtgvqa.pipeline.common.errors import Terminated


def collect_garbage_rarely() -> None:
    gc.set_threshold(100_000)  # questions and records stay for good, so frequent collections only cost time


@contextmanager
def stopping_on(*signals: signal.Signals, seconds_to_save: int = 0) -> Iterator[set[int]]:
    """These signals raise Terminated, so that the work is saved. Yields the set of those that have arrived.

    With `seconds_to_save`, it is raised again after so long, in case the saving hangs or the first one was swallowed.
    """
    arrived: set[int] = set()

    def stop(number: int, _frame: object) -> None:
        if seconds_to_save and not arrived:
            signal.alarm(seconds_to_save)
        arrived.add(number)
        # Schedulers may signal twice, and the second must not cut short the saving.
        if number == signal.SIGALRM or not isinstance(sys.exception(), KeyboardInterrupt):
            raise Terminated

    handled = (*signals, signal.SIGALRM) if seconds_to_save else signals
    previous = {number: signal.signal(number, stop) for number in handled}
    try:
        yield arrived
    finally:
        if seconds_to_save:
            signal.alarm(0)
        for number, handler in previous.items():
            signal.signal(number, handler)
