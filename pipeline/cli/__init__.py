"""The qtgvqa command. Each stage is imported when it runs, so that --help is quick."""

import signal
from typing import Any

import click

from qtgvqa.pipeline.cli import ask, cache, options, stages, study, tools
from qtgvqa.pipeline.common.errors import explain
from qtgvqa.pipeline.common.process import collect_garbage_rarely, stopping_on


class _Commands(click.Group):
    """Turns signals, and the errors that users can act on, into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stopping_on(signal.SIGTERM):
                return super().invoke(ctx)
        except KeyboardInterrupt:
            unless = " without --overwrite" if ctx.meta.get(options.OVERWRITES) else ""
            click.echo(f"\nStopped. The same command{unless} goes on from here.", err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except Exception as error:
            explanation = explain(error)
            if explanation is None:
                raise
            click.echo(f"Error: {explanation.message}", err=True)
            ctx.exit(explanation.exit_status)


@click.group(
    cls=_Commands,
    commands=[*stages.COMMANDS, *study.COMMANDS, ask.ask_command, *tools.COMMANDS, cache.cache_group],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="qtgvqa")
def main() -> None:
    """Multiple-choice video question answering on frozen CLIP features."""
    collect_garbage_rarely()
