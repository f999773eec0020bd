"""A finished run as one safetensors file, with nothing of its author's data. docs/sharing.md describes it."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.runs.checkpoints import Checkpoint
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.manifest import CacheUsed, File, Manifest
from qtgvqa.pipeline.runs.migrations import is_from_a_later_release, migrated_manifest

FORMAT_VERSION = 1
_MODEL = "model."
_PREDICTOR = "type_predictor"


def exported_bytes(run: "RunFolder | ExportedRun") -> bytes:
    best = run.read_best()
    inference = run.read_inference()
    tensors = {_MODEL + name: value for name, value in best["model"].items()}
    if inference:
        tensors[_PREDICTOR] = inference[_PREDICTOR]
    tensors = {name: value.contiguous().clone() for name, value in tensors.items()}  # tied weights would be refused
    content = {
        "format_version": FORMAT_VERSION,
        "manifest": _anonymous(run.read_manifest()).model_dump(),
        "history": run.read_history(),
        "videos": sorted(run.read_video_marks()),
        "epoch": best["epoch"],
        "temperature": inference.get("temperature"),
    }
    text = json.dumps(content)
    # One key, since safetensors writes several in any order.
    return safetensors.torch.save(tensors, {"qtgvqa": json.dumps([_checksum(text, tensors), text])})


def _anonymous(manifest: Manifest) -> Manifest:
    """Only what is listed here leaves the author's machine."""
    kept = "format_version config statement_rules code device precision resumptions skipped width types type_counts"
    return Manifest(
        **manifest.model_dump(include={*kept.split(), "holds_out_test"}),
        annotations=File(path="", sha256=manifest.annotations.sha256, columns=manifest.annotations.columns),
        validation=File(path="", sha256=""),
        cache=CacheUsed(path="", fingerprint=manifest.cache.fingerprint, features_crc32=[]),
        slurm_job=None,
    )


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> int:
    """safetensors has none, and would take a flipped bit for a weight."""
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode() + tensors[name].flatten().view(torch.uint8).numpy().tobytes(), checksum)
    return checksum


class ExportedRun:
    """Reads as a run folder does."""

    def __init__(self, path: Path) -> None:
        self.best = path
        try:
            with safe_open(path, "pt") as file:
                checksum, text = json.loads(file.metadata()["qtgvqa"])
                self._tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
            self._content = json.loads(text)
            stored = self._content["manifest"]
            if self._content["format_version"] > FORMAT_VERSION or is_from_a_later_release(stored):
                raise InputError(f"{path}: written by a newer qtgvqa than this one. Upgrade to read it.")
            if checksum != _checksum(text, self._tensors):
                raise InputError(f"{path}: fails its checksum, so it is damaged. Copy it again.")
            self._manifest = migrated_manifest(stored)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: is no run folder, nor a whole file from `qtgvqa export` ({error})") from error

    def read_manifest(self) -> Manifest:
        return self._manifest

    def read_history(self) -> list[Epoch]:
        return self._content["history"]

    def read_video_marks(self) -> set[str]:
        return set(self._content["videos"])

    def read_best(self) -> Checkpoint:
        weights = {name.removeprefix(_MODEL): value for name, value in self._tensors.items() if name != _PREDICTOR}
        return {"epoch": self._content["epoch"], "model": weights}

    def read_inference(self) -> Checkpoint:
        if _PREDICTOR not in self._tensors:
            return {}
        return {_PREDICTOR: self._tensors[_PREDICTOR], "temperature": self._content["temperature"]}
