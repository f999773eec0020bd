"""The pipeline's errors, one for each failing exit status."""

from collections.abc import Sequence

from qtgvqa.features.errors import WeightsError


class InputError(Exception):
    """Bad usage or input: exit status 2."""


class WorkFailedError(Exception):
    """The input was fine, but some of the work failed: exit status 1."""


class Terminated(KeyboardInterrupt):
    """SIGTERM: stops the work as Ctrl-C does, but is seldom the user's own wish."""


def listing(items: Sequence[str], most: int = 20) -> str:
    """Indented lines for a message, cut off where nobody would read on."""
    lines = [f"\n  {item}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"\n  ... and {len(items) - most:,} more")
    return "".join(lines)


def explains_itself(error: Exception) -> bool:
    """Whether its message is all that a user needs. Any other error is a bug, and needs its traceback."""
    from qtgvqa.cache import CacheError  # late, so that --help does not load NumPy

    return isinstance(error, CacheError | InputError | OSError | WeightsError | WorkFailedError)
