"""Takes the demo's data through the three stages."""

from pathlib import Path
from typing import NamedTuple

import click

from qtgvqa.pipeline.calls import EvalCall, ExtractCall, TrainCall
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.data_folder import DataFolder
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.evaluate import evaluate
from qtgvqa.pipeline.train import train


class Size(NamedTuple):
    training_videos: int
    test_videos: int
    frames: int
    epochs: int


SIZES = {"small": Size(72, 28, 16, 8), "large": Size(800, 200, 32, 15)}
# The paper's schedule is made for 56,000 questions; a short run needs more and larger steps.
_SHORT_RUN = {"batch_size": 32, "learning_rate": 3e-4, "halve_every": 4}
_RIVALS: dict[str, dict[str, object]] = {
    "text only": {"model": "blind", "epochs": 10},
    "qtg-plus": {"model": "qtg-plus"},
}


def run_demo(size_name: str, device: str, weights: Path | None, overwrite: bool) -> None:
    size = SIZES[size_name]
    data = DataFolder(Path("data", f"demo-{size_name}"))
    generate(data.path, size.training_videos, size.test_videos, size.frames)
    training, test = data.annotations("train"), data.annotations("test")
    ExtractCall(data.videos, data.cache, [training, test], device=device, weights=weights)()
    config = make_config(_SHORT_RUN | {"epochs": size.epochs})
    TrainCall(training, data.cache, data.run, config, test=test, device=device, overwrite=overwrite)()
    results = {}
    for label, settings in _RIVALS.items():
        config = make_config(settings)
        run = data.run.with_name(f"{data.run.name}-{config.model_name}")
        train(training, data.cache, run, config, device=device, overwrite=overwrite, shows_overview=False)
        results[label] = evaluate(test, data.cache, run, device=device).metrics
    evaluation = EvalCall(test, data.cache, data.run, device=device)()
    results |= {"untrained CLIP": evaluation.untrained, "qtg": evaluation.metrics}
    accuracies = {name: metrics["avg_acc"] for name, metrics in results.items() if metrics}
    click.echo("\nAvg-acc of each way to answer:")
    for name in sorted(accuracies, key=accuracies.__getitem__):
        click.echo(f"  {name:<16}{accuracies[name]:5.1f}")
