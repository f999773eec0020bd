"""The stages as steps. What can be checked or fetched on the login node is, before any job queues."""

from pathlib import Path
from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.cluster.launch import launch
from qtgvqa.pipeline.cluster.request import Request, Step, command_line
from qtgvqa.pipeline.cluster.submit import require_slurm
from qtgvqa.pipeline.preflight import check_stages
from qtgvqa.pipeline.recipe import make_recipe, recipe_of


def launch_stages(stages: dict[str, dict[str, Any]], request: Request) -> None:
    """Takes each stage's options, by its name."""
    require_slurm()
    check_stages(stages, awaits_others="dependency" in request.sbatch)
    steps, fetched = [], dict[str, Path | None]()
    if options := stages.get("extract"):
        recipe = make_recipe(*(options[key] for key in ("backbone", "weights", "clips", "frames", "resize")))
        fetched["weights"] = recipe.backbone.weights()  # the nodes have no internet
        parts = [f"{index}/{request.parts}" for index in range(request.parts)]
        commands = [command_line("extract", **options | fetched, part=part) for part in parts]
        steps.append(Step("extract", commands, uses_several_gpus=True))
    if options := stages.get("train"):
        config = options.pop("config")
        if config.model_class.needs_text_tower and not fetched:
            fetched["weights"] = fetch_weights(options["cache"], options["weights"])
        # Spelled out, so that editing a file of settings cannot change a job in the queue.
        settings = [f"{key}={value}" for key, value in config.as_flat_dict().items()]
        steps.append(Step("train", [command_line("train", **options | fetched, set=settings)]))
    if options := stages.get("eval"):
        steps.append(Step("eval", [command_line("eval", **options | fetched)]))
    launch(steps, request)


def fetch_weights(cache: Path, weights: Path | None) -> Path | None:
    """Those of the cache's backbone, for a model that tunes its text tower."""
    fingerprint = FeatureCache(cache).fingerprint if cache.is_dir() else {}
    return recipe_of(fingerprint, weights).backbone.weights() if fingerprint else weights
