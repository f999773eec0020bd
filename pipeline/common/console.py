"""Progress and notices, on standard error."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm:
    # A job's log file gets a line now and then, not ten a second.
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
    )


def counting(description: str, unit: str) -> Callable[[list[Any]], Iterator[Any]]:
    """A wrapper for a list, which shows how far a loop over it has come."""

    def count(items: list[Any]) -> Iterator[Any]:
        with progress_bar(description, len(items), unit) as bar:
            for item in items:
                yield item
                bar.update()

    return count


def say(*messages: str) -> None:
    for message in messages:
        tqdm.write(message, file=sys.stderr)
