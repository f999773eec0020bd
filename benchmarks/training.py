"""Questions a second in training, with six questions a video."""

from collections.abc import Iterator
from dataclasses import replace

import open_clip
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.dataset import generated_dataset
from benchmarks.machine import Machine, Row
from benchmarks.yardsticks import published_training_step
from qtgvqa.cache import FeatureCache
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.models import Setup
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.question import type_names
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.training.trainer import Trainer

_VIDEOS = 256


def _prepared(machine: Machine, model: str) -> tuple[Trainer, QuestionSet]:
    folder = generated_dataset(machine.folder / "training", _VIDEOS, {"train": (6 * _VIDEOS, _VIDEOS)})
    questions, config = read_annotations(folder / "train.jsonl").questions, make_config({"model": model})
    names, kind = type_names(questions), config.model_class
    data = QuestionSet(
        questions, Features(questions, FeatureCache(folder / "cache"), machine.device, config.reads), names
    )
    trainer = Trainer(
        kind(config.model, Setup(data.width, data.types.bincount().tolist())), config.training, data, names
    )
    trainer.prepare()
    return trainer, data


def _pace(machine: Machine, trainer: Trainer, data: QuestionSet) -> float:
    def train() -> None:
        for epoch in (2, 3):
            trainer.train_epoch(epoch)

    return 2 * len(data) / machine.seconds(train)


def compare_models(machine: Machine) -> Iterator[Row]:
    yield "Model", "Questions/s", "Over qtg"
    paces = {}
    for model in ("qtg", "qtg-plus"):
        trainer, data = _prepared(machine, model)
        trainer.train_epoch(1)
        paces[model] = _pace(machine, trainer, data)
        yield model, f"{paces[model]:,.0f}", f"{paces[model] / paces['qtg']:.0f}x"


def run(machine: Machine) -> Iterator[Row]:
    trainer, data = _prepared(machine, "qtg")
    trainer.train_epoch(1)
    ours = _pace(machine, trainer, data)

    rows, batch = next(data.batches(128))
    answers = data.answers()[rows]
    with FlopCounterMode(display=False) as counter:
        trainer.model.training_loss(batch, answers).total.backward()
    limit = len(rows) * machine.matrix_rate / counter.get_total_flops()
    statements = [text for row in rows.tolist() for text in data.questions[row].statements]
    tokens = open_clip.get_tokenizer(ARCHITECTURE)(statements).to(machine.device)
    trainer.model.settings = replace(trainer.model.settings, splits_tasks=False)
    step = machine.plain_clip, trainer.model, torch.optim.Adam(trainer.model.parameters()), batch, tokens
    repeats = range(1 if machine.device.type == "cpu" else 10)
    published = len(rows) / min(machine.seconds(lambda: published_training_step(*step, answers)) for _ in repeats)
    yield "Training", "Published, questions/s", "qtgvqa, questions/s", "Limit, questions/s", "Ratio"
    yield "Batches of 128", f"{published:,.1f}", f"{ours:,.0f}", f"{limit:,.0f}", f"{ours / published:.0f}x"
