"""Runs the real command line."""

import os
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from qtgvqa.pipeline.cli import main

EXECUTABLE = Path(sys.executable).with_name("qtgvqa")
REPOSITORY = Path(__file__).parents[2]


def qtgvqa(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def make(*targets, **variables):
    words = [f"{name}={value}" for name, value in ({"BIN": EXECUTABLE.parent} | variables).items()]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "ARGS"))}
    command = ["make", "--old-file=install", *targets, *words]
    result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=REPOSITORY, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def words_from_make(*words, folder):
    """The arguments that make gives to qtgvqa, for a test that then saves the start of a process."""
    recorder = folder / "qtgvqa"
    recorder.write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    recorder.chmod(0o755)
    return make("--no-print-directory", *words, BIN=folder).stdout.splitlines()


def set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
