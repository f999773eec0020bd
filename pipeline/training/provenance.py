"""What a run was made from, and what that means for a figure that it gives later."""

import hashlib
import inspect
import os
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.records import IMPORTED
from qtgvqa.models import Model
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.identity import KnownQuestions, footage_of, question_digest
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.hardware import mixed_precision_name
from qtgvqa.pipeline.metrics import type_names
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.split import split_unit


def code_version(config: Config) -> dict[str, str]:
    """The release, and a digest of the source, which also tells edited copies apart."""
    packages = (
        Path(import_module(f"qtgvqa.{name}").__path__[0]) for name in ("cache", "features", "models", "pipeline")
    )
    source = _digest_as_loaded((), *(file for root in packages for file in sorted(root.rglob("*.py"))))
    code = {"qtgvqa": version("qtgvqa"), "source_sha256": source, "torch": str(torch.__version__)}
    if config.model_name not in MODELS:
        classes: tuple[type, ...] = tuple(kind for kind in config.model_class.__mro__ if issubclass(kind, Model))
        code["model_sha256"] = _digest_as_loaded(classes, *map(Path, filter(None, map(inspect.getsourcefile, classes))))
    return code


@lru_cache
def _digest_as_loaded(_classes: tuple[type, ...], *files: Path) -> str:
    """Taken once: an edit does not change what this process runs, until it imports the model again."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def describe_run(
    config: Config,
    files: Sequence[Annotations],
    training: Sequence[Question],
    validation: Sequence[Question],
    cache: FeatureCache,
    features: Features,
) -> dict[str, Any]:
    """The content of run.json. `files` are the training file and, if there is one, the validation file."""
    return {
        "config": config.as_flat_dict(),
        "code": code_version(config),
        "statement_rules": training[0].rules,
        "annotations": describe_file(files[0]),
        "validation": describe_file(files[1]) if len(files) > 1 else {"unit": split_unit(files[0], config.training)},
        "cache": {"path": str(cache.path), "fingerprint": cache.fingerprint, "features_crc32": features.checksums()},
        "device": str(features.device),
        "precision": mixed_precision_name(features.device, config.training.precision),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "resumptions": [],
        "skipped": sum(len(file.skipped) for file in files),
        "width": features.frames.width,
        "types": type_names(training),
        "type_counts": {
            "train": Counter(question.type for question in training),
            "val": Counter(question.type for question in validation),
        },
    }


def describe_file(annotations: Annotations) -> dict[str, str]:
    return {"path": str(annotations.path), "sha256": annotations.sha256}


def describe_inputs(training: Sequence[Question], validation: Sequence[Question]) -> dict[str, Any]:
    """The content of inputs.json."""
    return {
        "train": [*map(question_digest, training)],
        "val": [*map(question_digest, validation)],
        "val_record_ids": [question.record_id for question in validation],
        "videos": {question.video: question.footage for question in (*training, *validation)},
    }


def code_caveats(manifest: dict[str, Any], code: dict[str, str]) -> list[str]:
    stints = manifest, *manifest["resumptions"]
    if all(stint["code"].get(key) == code.get(key) for stint in stints for key in ("source_sha256", "model_sha256")):
        return []
    return ["The source code has changed since training. If the model changed, train again."]


def evaluation_caveats(
    questions: Sequence[Question], cache: FeatureCache, manifest: dict[str, Any], inputs: dict[str, Any]
) -> list[str]:
    caveats = []
    if skipped := manifest.get("skipped"):
        caveats.append(f"Training skipped {skipped:,} questions whose videos were missing from the cache.")
    too_long = cache.cut_sentences
    if cut := sum(not q.keeps_options_whole and not too_long.isdisjoint(q.statements) for q in questions):
        caveats.append(
            f"The run's statement rules cut the options off {cut:,} long questions. "
            "A new run, or a study in a new folder, keeps them."
        )
    footage, changed = _run_footage(inputs["videos"], cache)
    for split, role in (("train", "was trained on"), ("val", "chose its checkpoint on")):
        used = KnownQuestions(inputs[split], footage)
        if count := sum(question in used for question in questions):
            caveats.append(f"The run {role} {count:,} of these {len(questions):,} questions, so they do not test it.")
    if changed:
        caveats.append(f"{len(changed):,} of the run's videos, such as {changed[0]}, are other files in this cache.")
    trained = {name.casefold() for name in manifest["types"]}
    first_places = {question.type: question.place for question in reversed(questions)}
    unseen = [
        f"{name} (first in {first_places[name]})" for name in type_names(questions) if name.casefold() not in trained
    ]
    if unseen:
        caveats.append(f"Types that training did not see get no type guidance: {', '.join(unseen)}.")
    return caveats


def _run_footage(recorded: dict[str, str], cache: FeatureCache) -> tuple[dict[str, str], list[str]]:
    """The footage of the run's videos in this cache's terms, and the names that stand for other footage here."""
    footage, changed = dict(recorded), []
    for name, here in footage_of(recorded, cache).items():
        # A file's digest cannot be compared with that of imported features, so there the name decides.
        if not recorded[name] or recorded[name].startswith(IMPORTED) != here.startswith(IMPORTED):
            footage[name] = here
        elif recorded[name] != here:
            changed.append(name)
    return footage, changed
