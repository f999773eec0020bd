"""The stages as steps. What can be checked or fetched on the login node is, before any job queues."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.calls import EvalCall, ExtractCall, StageCall, TrainCall, check_chain
from qtgvqa.pipeline.cluster.request import Request, Step
from qtgvqa.pipeline.common.recipe import recipe_for, recipe_of


def stage_steps(calls: Sequence[StageCall], request: Request) -> list[Step]:
    check_chain(calls, follows_others="dependency" in request.sbatch)
    weights = _weights_for(calls[0])  # the nodes have no internet
    steps = []
    for call in calls:
        match replace(call, weights=weights):
            case ExtractCall() as whole:
                parts = [replace(whole, part=(index, request.parts)) for index in range(request.parts)]
                steps.append(Step("extract", parts, uses_several_gpus=True))
            case TrainCall() as training:
                steps.append(Step("train", [training]))
            case EvalCall() as evaluation:
                steps.append(Step("eval", [evaluation]))
    return steps


def _weights_for(call: StageCall) -> Path | None:
    if isinstance(call, ExtractCall):
        recipe = recipe_for(call.cache, call.backbone, call.weights, call.clips, call.frames, call.resize)
        return recipe.backbone.weights()
    if isinstance(call, TrainCall) and call.config.model_class.needs_text_tower:
        return fetch_weights(call.cache, call.weights)
    return call.weights


def fetch_weights(cache: Path, weights: Path | None) -> Path | None:
    """Those of the cache's backbone, for a model that tunes its text tower."""
    fingerprint = FeatureCache(cache).fingerprint if cache.is_dir() else {}
    return recipe_of(fingerprint, weights).backbone.weights() if fingerprint else weights
