"""What a run was made from, and what that means for a figure that it gives later."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.metrics import type_names


def code_version(config: Config) -> dict[str, str]:
    """The release, and a digest of the source, which also tells edited copies apart."""
    digest = hashlib.sha256()
    for package in ("cache", "features", "models", "pipeline"):
        root = Path(import_module(f"qtgvqa.{package}").__path__[0])
        for file in sorted(root.rglob("*.py")):
            digest.update(file.read_bytes())
    code = {"qtgvqa": version("qtgvqa"), "source_sha256": digest.hexdigest(), "torch": str(torch.__version__)}
    if config.model_name not in MODELS and (own := inspect.getsourcefile(config.model_class)):
        code["model_sha256"] = hashlib.sha256(Path(own).read_bytes()).hexdigest()
    return code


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
    digests = [*map(question_digest, questions)]
    for split, role in (("train", "was trained on"), ("val", "chose its checkpoint on")):
        if count := sum(map(set(inputs[split]).__contains__, digests)):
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
