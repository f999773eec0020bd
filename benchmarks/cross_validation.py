"""Accuracy in cross-validation by video on a training file, which is how defaults are chosen.

python -m benchmarks.cross_validation train.jsonl cache model=qtg,gate_start=0.1 model=qtg,gate_start=0.5
"""

import json
from pathlib import Path

import click
import numpy as np
import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.cli.setting_layers import gather_settings
from qtgvqa.pipeline.common.hardware import choose_device
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question, group_numbers, type_names
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.runs.loading import build_model
from qtgvqa.pipeline.runs.manifest import describe_run
from qtgvqa.pipeline.scoring.metrics import compute_metrics
from qtgvqa.pipeline.scoring.scores import score_questions
from qtgvqa.pipeline.training.trainer import Trainer

_FOLDS = 4
_REPORTED_EPOCHS = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30)
_EXISTING = click.Path(exists=True, path_type=Path)


def _answers_by_epoch(
    config: Config,
    file: Annotations,
    training: list[Question],
    held_out: list[Question],
    features: Features,
    cache: FeatureCache,
) -> dict[int, list[int]]:
    types = type_names(training)
    model = build_model(config, describe_run(config, [file], (training, held_out), cache, features))
    trainer = Trainer(model, config.training, QuestionSet(training, features, types), types)
    trainer.prepare()
    asked, answers = QuestionSet(held_out, features, types), {}
    for epoch in range(config.training.epochs + 1):
        if epoch:
            trainer.train_epoch(epoch)
        if epoch in (*_REPORTED_EPOCHS, config.training.epochs):
            with torch.no_grad(), trainer.average.in_place():
                answers[epoch] = score_questions(model, asked, config.training.precision).argmax(1).tolist()
    return answers


@click.command()
@click.argument("annotations", type=_EXISTING)
@click.argument("cache_path", metavar="CACHE", type=_EXISTING)
@click.argument("trials", nargs=-1)
@click.option(
    "--groups", type=_EXISTING, help="A JSON object with a number for each video. Like numbers stay together."
)
@click.option("--device", default="auto")
def main(annotations: Path, cache_path: Path, trials: tuple[str, ...], groups: Path | None, device: str) -> None:
    """Each of TRIALS is KEY=VALUE,... Prints Avg-acc after some epochs, and each type's accuracy after the last."""
    cache, file = FeatureCache(cache_path), read_annotations(annotations)
    group_of = json.loads(groups.read_bytes()) if groups else None
    for trial in trials:
        config = make_config(*gather_settings([], None, trial.split(","), {}))
        questions = covered(file, cache, config.reads, skip_missing=False).questions
        features = Features(questions, cache, choose_device(device), config.reads)
        numbers = [group_of[question.video] for question in questions] if group_of else group_numbers(questions)
        folds = np.array(numbers) % _FOLDS
        asked: list[Question] = []
        answers: dict[int, list[int]] = {}
        for fold in range(_FOLDS):
            training = [questions[row] for row in np.flatnonzero(folds != fold)]
            held_out = [questions[row] for row in np.flatnonzero(folds == fold)]
            seeded = make_config(*gather_settings([], None, trial.split(","), {"seed": config.training.seed + fold}))
            asked += held_out
            for epoch, given in _answers_by_epoch(seeded, file, training, held_out, features, cache).items():
                answers.setdefault(epoch, []).extend(given)
        metrics = {epoch: compute_metrics(asked, given) for epoch, given in answers.items()}
        by_epoch = [f"{epoch}:{figures['avg_acc']:.1f}" for epoch, figures in metrics.items()]
        by_type = [f"{name}={row['accuracy']:.1f}" for name, row in metrics[max(metrics)]["per_type"].items()]
        click.echo(" ".join([trial, "|", *by_epoch, "|", *by_type]))


if __name__ == "__main__":
    main()
