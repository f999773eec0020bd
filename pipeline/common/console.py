"""Progress and notices, on standard error."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from qtgvqa.pipeline.common.errors import WorkFailedError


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


def show_failures(causes: dict[str, str], skip_missing: bool) -> None:
    """Names every video that failed, in a WorkFailedError unless they are to be skipped."""
    if not causes:
        return
    lines = "".join(f"\n  {name}: {cause}" for name, cause in sorted(causes.items()))
    message = f"{len(causes):,} of the videos could not be read:{lines}"
    if not skip_missing:
        raise WorkFailedError(message)
    say(message)
