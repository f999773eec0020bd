"""The qtgvqa command. Each stage is imported when it runs, so that --help is quick."""

import gc
import signal
import sys
from typing import Any

import click

from qtgvqa.pipeline.cli import cache, stages, study, tools
from qtgvqa.pipeline.errors import Terminated, WorkFailedError, explains_itself


class _Commands(click.Group):
    """Turns signals, and the errors that users can act on, into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        previous = signal.signal(signal.SIGTERM, _stop)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nStopped. The same command goes on from here.", err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except Exception as error:
            if not explains_itself(error):
                raise
            message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
            click.echo(f"Error: {message}", err=True)
            ctx.exit(1 if isinstance(error, OSError | WorkFailedError) else 2)
        finally:
            signal.signal(signal.SIGTERM, previous)


def _stop(*_: object) -> None:
    """As on Ctrl-C. Schedulers may signal twice, and the second must not cut short the saving."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise Terminated


@click.group(
    cls=_Commands,
    commands=[*stages.COMMANDS, study.study_command, *tools.COMMANDS, cache.cache_group],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="qtgvqa")
def main() -> None:
    """Multiple-choice video question answering on frozen CLIP features."""
    gc.set_threshold(100_000)  # questions and records stay for good, so frequent collections only cost time
