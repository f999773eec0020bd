"""Progress and notices, on standard error."""

import sys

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


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
