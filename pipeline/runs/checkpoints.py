"""Checkpoint files, which appear whole and load without running code."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.errors import InputError

Checkpoint = dict[str, Any]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    write_atomically(path, buffer.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        # torch.load does not check the archive's checksums, and would take a flipped bit for a weight.
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise ValueError(f"{member} fails its checksum")
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot load this checkpoint ({cause})") from error
