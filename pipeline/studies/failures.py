"""Among many runs, one that fails does not stop the others. It leaves its cause for the report."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import explain
from qtgvqa.pipeline.runs.folder import RunFolder

_FAILURE = "failure.txt"


def run_each(runs: Mapping[str, Callable[[], object]]) -> None:
    for number, (name, run) in enumerate(runs.items(), 1):
        say(f"Run {number} of {len(runs)}: {name}")
        try:
            run()
        except Exception as error:
            explanation = explain(error)
            say(f"{name} failed: {explanation.message if explanation else traceback.format_exc()}")


@contextmanager
def recording_failure(folder: RunFolder) -> Iterator[None]:
    """In the run's folder, since another job may write the report."""
    (folder.path / _FAILURE).unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        folder.path.mkdir(parents=True, exist_ok=True)
        write_atomically(folder.path / _FAILURE, (str(error) or repr(error)).encode(errors="replace"))
        raise


def last_failure(folder: RunFolder) -> str:
    path = folder.path / _FAILURE
    return path.read_text(errors="replace") if path.exists() else ""
