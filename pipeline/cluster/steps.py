"""The stages as steps. What can be checked or fetched on the login node is, before any job queues."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtgvqa.features.clip.weights import download_weights, weights_sha256
from qtgvqa.pipeline.cluster.launch import launch
from qtgvqa.pipeline.cluster.request import Request, Step, command_line
from qtgvqa.pipeline.cluster.submit import require_slurm
from qtgvqa.pipeline.datasets.annotations import read_all_annotations

if TYPE_CHECKING:
    from qtgvqa.pipeline.config import Config


def launch_stages(stages: dict[str, dict[str, Any]], request: Request) -> None:
    """Takes each stage's options, by its name."""
    require_slurm()
    steps = []
    if options := stages.get("extract"):
        steps.append(_extraction(request.parts, **options))
    if options := stages.get("train"):
        steps.append(_training(**options))
    if options := stages.get("eval"):
        read_all_annotations([options["annotations"]])
        steps.append(Step("eval", [command_line("eval", **options)]))
    launch(steps, request)


def _extraction(parts: int, weights: Path | None, **options: Any) -> Step:
    read_all_annotations(options["annotations"])
    if weights:
        weights_sha256(weights)
    options["weights"] = weights or download_weights()  # the nodes have no internet
    commands = [command_line("extract", **options, part=f"{index}/{parts}") for index in range(parts)]
    return Step("extract", commands, max_gpus=None)


def _training(config: "Config", **options: Any) -> Step:
    for file in read_all_annotations(filter(None, [options["annotations"], options["val"]])):
        file.require_answers("training")
    if config.model_class.needs_text_tower:
        options["weights"] = options["weights"] or download_weights()
    # Spelled out, so that editing a file of settings cannot change a job in the queue.
    settings = [f"{key}={value}" for key, value in config.as_flat_dict().items()]
    return Step("train", [command_line("train", **options, set=settings)])
