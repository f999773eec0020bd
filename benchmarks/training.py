"""Questions a second in training, with six questions a video."""

from collections.abc import Iterator

import open_clip
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.dataset import generated_dataset
from benchmarks.machine import Machine, Row
from benchmarks.yardsticks import published_training_step
from qtgvqa.cache import FeatureCache
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.models import Setup
from qtgvqa.models.qtg import QTG
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.metrics import type_names
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.features import Features
from qtgvqa.pipeline.training.loop import Trainer

_VIDEOS = 256


def run(machine: Machine) -> Iterator[Row]:
    folder = generated_dataset(machine.folder / "training", _VIDEOS, {"train": (6 * _VIDEOS, _VIDEOS)})
    questions = read_annotations(folder / "train.jsonl").questions
    names = type_names(questions)
    data = QuestionSet(questions, Features(questions, FeatureCache(folder / "cache"), machine.device), names)
    config = make_config({})
    trainer = Trainer(
        QTG(config.model, Setup(data.width, data.types.bincount().tolist())), config.training, data, names
    )
    trainer.prepare()
    with FlopCounterMode(display=False) as counter:
        trainer.train_epoch(1)
    limit = len(data) * machine.matrix_rate / counter.get_total_flops()
    ours = 2 * len(data) / machine.seconds(lambda: [trainer.train_epoch(epoch) for epoch in (2, 3)])

    rows, batch = next(data.batches(128))
    statements = [text for row in rows.tolist() for text in questions[row].statements]
    tokens = open_clip.get_tokenizer(ARCHITECTURE)(statements).to(machine.device)
    step = machine.plain_clip, trainer.model, torch.optim.Adam(trainer.model.parameters()), batch, tokens
    answers = data.answers()[rows]
    repeats = range(1 if machine.device.type == "cpu" else 10)
    published = len(rows) / min(machine.seconds(lambda: published_training_step(*step, answers)) for _ in repeats)
    yield "Training", "Published, questions/s", "qtgvqa, questions/s", "Limit, questions/s", "Ratio"
    yield "Batches of 128", f"{published:,.1f}", f"{ours:,.0f}", f"{limit:,.0f}", f"{ours / published:.0f}x"
