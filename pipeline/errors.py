"""The pipeline's errors, one for each failing exit status."""

from collections.abc import Sequence

_MAX_LISTED = 20


class InputError(Exception):
    """Bad usage or input: exit status 2."""


class WorkFailedError(Exception):
    """The input was fine, but some of the work failed: exit status 1."""


def listing(items: Sequence[str]) -> str:
    """Indented lines for a message, cut off where nobody would read on."""
    lines = [f"\n  {item}" for item in items[:_MAX_LISTED]]
    if len(items) > _MAX_LISTED:
        lines.append(f"\n  ... and {len(items) - _MAX_LISTED:,} more")
    return "".join(lines)
