"""Writes a finished run as one file that can be shared."""

from pathlib import Path

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.runs.exported import exported_bytes
from qtgvqa.pipeline.runs.finished import open_finished


def export(run: Path, out: Path) -> None:
    """It imports no model, so one of the user's own needs no confirming."""
    if out.suffix != ".safetensors":
        raise InputError(f"{out}: the file's name must end in .safetensors")
    content = exported_bytes(open_finished(run))
    if out.exists() and out.read_bytes() != content:
        raise InputError(f"{out} exists, and holds something else. Remove it, or name another file.")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
