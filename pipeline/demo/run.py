"""Takes the demo's data through the three stages."""

from pathlib import Path
from typing import NamedTuple

import click

from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.datasets.folder import DataFolder
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.demo.questions import text_only_ceiling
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
    ceiling = text_only_ceiling(read_annotations(test).questions)
    evaluation = evaluate(test, data.cache, data.run, device=device)
    click.echo(f"\nWithout the videos, the best possible Avg-acc on this test file is {ceiling:.1f}.\n")
    show_evaluation(evaluation)
