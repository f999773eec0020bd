"""What a run was made from, and what that means for a figure that it gives later."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.models import Model
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.question import Question, split_segment
from qtgvqa.pipeline.metrics import type_names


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


def question_identity(question: Question) -> tuple[str, str, tuple[str, ...]]:
    """The same for the same question in any file, whatever its id and the order of its options."""
    return question.video, question.text, tuple(sorted(filter(None, question.options)))


def question_digest(question: Question) -> str:
    return hashlib.sha256(json.dumps(question_identity(question)).encode()).hexdigest()[:16]


def describe_inputs(
    training: Sequence[Question], validation: Sequence[Question], cache: FeatureCache
) -> dict[str, Any]:
    """The content of inputs.json."""
    return {
        "train": [*map(question_digest, training)],
        "val": [*map(question_digest, validation)],
        "val_record_ids": [question.record_id for question in validation],
        "videos": {question.video: cache.videos[question.video].source_sha256 for question in (*training, *validation)},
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
    digests = _digests_under_any_name(questions, cache, inputs["videos"])
    for split, role in (("train", "was trained on"), ("val", "chose its checkpoint on")):
        used = set(inputs[split])
        if count := sum(not used.isdisjoint(group) for group in digests):
            caveats.append(f"The run {role} {count:,} of these {len(questions):,} questions, so they do not test it.")
    changed = [
        name
        for name, digest in inputs["videos"].items()
        if digest and name in cache.videos and cache.videos[name].source_sha256 not in ("", digest)
    ]
    if changed:
        caveats.append(f"{len(changed):,} of the run's videos, such as {changed[0]}, are other files in this cache.")
    trained = {name.casefold() for name in manifest["types"]}
    first_places = {question.type: question.place for question in reversed(questions)}
    if not manifest["config"].get("only_type") and (
        unseen := [
            f"{name} (first in {first_places[name]})"
            for name in type_names(questions)
            if name.casefold() not in trained
        ]
    ):
        caveats.append(f"Types that training did not see get no type guidance: {', '.join(unseen)}.")
    return caveats


def _digests_under_any_name(
    questions: Sequence[Question], cache: FeatureCache, run_videos: dict[str, str]
) -> list[set[str]]:
    """The run may know a question's video by another spelling of its name, or as a copy."""
    names: dict[object, list[str]] = {}
    for name, digest in run_videos.items():
        if digest:
            names.setdefault((digest, split_segment(name)[1]), []).append(name)
    return [
        {
            question_digest(replace(q, video=name))
            for name in {q.video, *names.get((cache.videos[q.video].source_sha256, split_segment(q.video)[1]), ())}
        }
        for q in questions
    ]
