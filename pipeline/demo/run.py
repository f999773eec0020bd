"""Takes the demo's data through the three stages."""

from pathlib import Path
from typing import NamedTuple

import click

from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.folder import DataFolder
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.extract import extract
from qtgvqa.pipeline.reports.console import show_evaluation, show_extraction, show_training
from qtgvqa.pipeline.train import train


class Size(NamedTuple):
    training_videos: int
    test_videos: int
    frames: int
    epochs: int


SIZES = {"small": Size(160, 60, 16, 10), "large": Size(800, 200, 32, 15)}
# The paper's schedule is made for 56,000 questions; a short run needs more and larger steps.
_SHORT_RUN = {"batch_size": 32, "learning_rate": 3e-4, "halve_every": 4}
_RIVALS: dict[str, dict[str, object]] = {"blind": {"epochs": 10}, "qtg-plus": {}}


def run_demo(size_name: str, device: str, weights: Path | None, overwrite: bool) -> None:
    size, data = SIZES[size_name], DataFolder(Path("data", f"demo-{size_name}"))
    generate(data.path, size.training_videos, size.test_videos, size.frames)
    training, test = data.annotations("train"), data.annotations("test")
    extraction = extract(data.videos, data.cache, [training, test], device=device, weights=weights)
    show_extraction(extraction, data.videos, data.cache)
    config = make_config(_SHORT_RUN | {"epochs": size.epochs})
    show_training(
        train(training, data.cache, data.run, config, device=device, overwrite=overwrite, test=test), data.run
    )
    evaluation = evaluate(test, data.cache, data.run, device=device)
    results = {"untrained CLIP": evaluation.untrained, "qtg": evaluation.metrics}
    for model, settings in _RIVALS.items():
        run, config = data.run.with_name(f"{data.run.name}-{model}"), make_config({"model": model} | settings)
        train(training, data.cache, run, config, device=device, overwrite=overwrite, shows_overview=False)
        results["text only" if model == "blind" else model] = evaluate(test, data.cache, run, device=device).metrics
    show_evaluation(evaluation)
    accuracies = {name: metrics["avg_acc"] for name, metrics in results.items() if metrics}
    click.echo("\nAvg-acc of each way to answer:")
    for name in sorted(accuracies, key=accuracies.__getitem__):
        click.echo(f"  {name:<16}{accuracies[name]:5.1f}")
