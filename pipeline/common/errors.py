"""The ways in which work ends early, and what a user is told of each."""

from collections.abc import Sequence
from typing import NamedTuple

from qtgvqa.features.errors import WeightsError


class InputError(Exception):
    """Bad usage or input: exit status 2."""


class WorkFailedError(Exception):
    """The input was fine, but some of the work failed: exit status 1."""


class Terminated(KeyboardInterrupt):
    """A signal that stops the work as Ctrl-C does, but is seldom the user's own wish."""


class Explanation(NamedTuple):
    message: str
    exit_status: int


def explain(error: Exception) -> Explanation | None:
    """None for a bug, which needs its traceback."""
    from qtgvqa.cache import CacheError  # late, so that --help does not load NumPy

    if isinstance(error, OSError) and error.filename:
        return Explanation(f"{error.filename}: {error.strerror}", 1)
    if isinstance(error, OSError | WorkFailedError):
        return Explanation(str(error), 1)
    if isinstance(error, CacheError | InputError | WeightsError):
        return Explanation(str(error), 2)
    return None


def listing(items: Sequence[str], most: int = 20) -> str:
    """Indented lines for a message, cut off where nobody would read on."""
    lines = [f"\n  {item}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"\n  ... and {len(items) - most:,} more")
    return "".join(lines)
