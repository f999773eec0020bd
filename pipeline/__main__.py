"""The qtgvqa command for a given interpreter, as cluster jobs start it."""

from qtgvqa.pipeline.cli import main

main(prog_name="qtgvqa")
