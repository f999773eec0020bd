"""Runs the real command line."""

import sys
from pathlib import Path

from click.testing import CliRunner

from qtgvqa.pipeline.cli import main

EXECUTABLE = Path(sys.executable).with_name("qtgvqa")
REPOSITORY = Path(__file__).parents[2]


def qtgvqa(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]
