"""Each model learns from generated features, and those that can see the order of frames learn that too."""

import numpy as np
import pytest
import torch

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.records import TextRecord, TileRecord, VideoRecord
from qtgvqa.models import Setup
from qtgvqa.models.registry import MODELS, model_class
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, needed_sentences
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.scoring.scores import score_questions
from qtgvqa.pipeline.training.trainer import Trainer
from support.datasets import FINGERPRINT, SMALL_MODEL, WIDTH, vector

CLIPS, FRAMES, VIDEOS = 4, 2, 128
TYPES = ["colour", "order", "habit"]
SEE_ORDER = {"qtg", "qtg-plus", "tem-adapter", "cmcir", "dualvgr", "efficient-videoqa"}
ON_FEATURES = [
    name for name in MODELS if not model_class(name).needs_text_tower and not name.endswith(("clip", "late"))
]


def questions_about(number):
    name, colour, order = str(number), number % 2, number // 2 % 2
    return [
        Question(f"{name}a", name, "What color is the car?", "colour", ("red", "blue"), colour),
        Question(f"{name}b", name, "What comes first?", "order", ("day", "night"), order),
        Question(f"{name}c", name, "Who has right of way?", "habit", ("bus", "tram"), 1),
    ]


def frames_of(number):
    """The light rises or falls, so its mean says nothing. No sentence lies near any frame."""
    light = np.linspace(-2, 2, CLIPS * FRAMES).reshape(CLIPS, FRAMES, 1) * (-1) ** (number // 2)
    noise = np.random.default_rng(number).normal(size=(CLIPS, FRAMES, WIDTH))
    return vector(f"paint {number % 2}") + light * vector("light") + 0.3 * noise


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    path = tmp_path_factory.mktemp("cache")
    with CacheWriter(path, FINGERPRINT) as writer:
        for number in range(VIDEOS):
            frames, name = frames_of(number), str(number)
            record = VideoRecord(name, CLIPS * FRAMES, 0, "float32", "stamp", name)
            writer.add_video(record, frames, np.arange(CLIPS * FRAMES).reshape(CLIPS, FRAMES))
            # A tile's token also tells its place in the picture.
            places = np.stack([vector(f"place {at}") for at in range(CLIPS * FRAMES)])
            writer.add_tiles(TileRecord(name, "float32", name), frames.reshape(-1, WIDTH) + places)
        for text in needed_sentences(questions_about(0), OPTION_WORDINGS):
            writer.add_text(TextRecord(text, False, "float32"), vector(text))
    return FeatureCache(path)


@pytest.mark.parametrize("name", ON_FEATURES)
def test_a_model_learns_what_it_can_see(cache, name):
    known = make_config({"model": name}).as_flat_dict()
    small = {key: value for key, value in (SMALL_MODEL | {"hidden": 32}).items() if key in known}
    config = make_config(small | {"model": name, "learning_rate": 3e-3, "halve_every": 100, "precision": "fp32"})
    questions = [question for number in range(VIDEOS) for question in questions_about(number)]
    features = Features(questions, cache, torch.device("cpu"), config.reads)
    training, test = (QuestionSet(part, features, TYPES) for part in (questions[:288], questions[288:]))
    torch.manual_seed(0)
    model = config.model_class(config.model, Setup(WIDTH, [96] * 3, clips=CLIPS, frames_per_clip=FRAMES))
    trainer = Trainer(model, config.training, training, TYPES)
    trainer.prepare()
    for epoch in range(1, 16):
        trainer.train_epoch(epoch)
    is_right = score_questions(model, test, "fp32").argmax(1) == test.answers()
    colour, order, habit = is_right.view(-1, 3).float().mean(0).tolist()
    if name == "blind":
        assert (colour, habit) == (0.5, 1)
    elif name == "clip-moments":  # it learns nothing, and its one best frame is noisier than their mean
        assert colour >= 0.8
    else:
        assert colour >= 0.9
    assert order >= 0.9 if name in SEE_ORDER else order <= 0.75
