"""Whether a run folder holds the very run that is asked for."""

from collections.abc import Sequence
from typing import Any

from qtgvqa.cache.fingerprint import describe_difference
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.runs.caveats import code_caveats
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.manifest import File, Manifest, describe_file

_ADVICE = "Use another run folder, or --overwrite to replace it (make: RUN=DIR or ARGS=--overwrite)."


def require_same_input(folder: RunFolder, config: Config, files: Sequence[Annotations], advice: str = _ADVICE) -> None:
    """What can be told without a cache. `files` are the training file and, if there is one, the validation file."""
    if not folder.has_progress:
        return
    stored = folder.read_manifest()
    # The names come first: a stored name must never be imported unasked.
    _require_equal(folder, {"model": stored.model_name}, {"model": config.model_name}, advice)
    lengthened = stored.config | {"epochs": max(stored.epochs, config.training.epochs)}  # no step depends on it
    _require_equal(folder, make_config(lengthened).as_flat_dict(), config.as_flat_dict(), advice)
    stored_files = [file for file in (stored.annotations, stored.validation) if isinstance(file, File)]
    _require_equal(folder, _identities(stored_files), _identities([*map(describe_file, files)]), advice)


def require_same_features(folder: RunFolder, manifest: Manifest) -> None:
    stored = folder.read_manifest()
    _require_equal(folder, _features_used(stored), _features_used(manifest), _ADVICE)
    say(*code_caveats(stored.model_name, stored.codes, manifest.code))


def _identities(files: Sequence[File]) -> dict[str, Any]:
    roles = "the annotations' SHA-256", "the validation file's SHA-256"
    digests = {role: file.sha256 for role, file in zip(roles, files, strict=False)}
    return digests | {f"--column {role}": name for role, name in files[0].columns.items()}


def _features_used(manifest: Manifest) -> dict[str, Any]:
    return {
        "the SHA-256 of the weights that it starts from": manifest.start_sha256,
        "the number of skipped questions": manifest.skipped,
        "the number of questions": sum(manifest.question_counts),
        "the features' checksum": manifest.cache.features_crc32,
        **manifest.cache.fingerprint,
    }


def _require_equal(folder: RunFolder, stored: dict[str, Any], wanted: dict[str, Any], advice: str) -> None:
    if difference := describe_difference(stored, wanted):
        raise InputError(f"{folder.path} holds a different run: {difference}. {advice}")
