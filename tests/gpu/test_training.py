import gc
import json
import weakref

import pytest
import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.models import Setup
from qtgvqa.models.registry import MODELS, model_class
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.hardware import choose_device
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.scoring import scores
from qtgvqa.pipeline.scoring.scores import score_questions
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.trainer import Trainer
from support.commands import qtgvqa
from support.datasets import WIDTH
from support.runs import assert_same_run

pytestmark = pytest.mark.gpu

HEADS = [name for name in MODELS if not (model_class(name).needs_text_tower or "tiles" in model_class(name).reads)]


def prepared_trainer(toy, name, **settings):
    config = make_config({"model": name, "batch_size": 8, "halve_every": 1, **settings})
    questions, types = read_annotations(toy.train).questions[:22], ["colour", "coin"]
    read = Features(questions, FeatureCache(toy.cache), choose_device("cuda"), config.reads)
    torch.manual_seed(0)
    model = config.model_class(config.model, Setup(WIDTH, [11, 11]))
    trainer = Trainer(model, config.training, QuestionSet(questions, read, types), types)
    trainer.prepare()
    return trainer


@pytest.mark.parametrize("name", HEADS)
def test_a_step_never_waits_for_the_gpu(toy, name):
    trainer, steps = prepared_trainer(toy, name), []
    trainer.train_epoch(1)

    def forbid_waiting_until_the_last_step():
        steps.append(1)
        torch.cuda.set_sync_debug_mode("error" if len(steps) < trainer.steps_per_epoch else "default")

    try:
        trainer.train_epoch(1, forbid_waiting_until_the_last_step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(steps) == 3


def test_a_finished_trainer_leaves_the_gpu_at_once(toy, request):
    request.addfinalizer(gc.enable)
    gc.disable()
    trainer = prepared_trainer(toy, "clip-adapter")
    trainer.train_epoch(1)
    gone = weakref.ref(trainer)
    del trainer
    assert gone() is None


def test_scoring_takes_smaller_batches_if_it_must(toy, monkeypatch):
    trainer = prepared_trainer(toy, "clip-adapter")
    questions, score = trainer._training, trainer.model.score
    expected = score_questions(trainer.model, questions, "fp32")
    monkeypatch.setattr(scores, "_SCORING_BATCH", 8)
    trainer.model.score = lambda batch: score(batch) if len(batch.types) <= 8 else torch.empty(1 << 40, device="cuda")
    assert (score_questions(trainer.model, questions, "fp32") - expected).nan_to_num().abs().max() < 1e-4


def test_it_learns(toy):
    qtgvqa(*toy.train_command, "--epochs", 12, "--device", "cuda")
    qtgvqa(*toy.eval_command, "--device", "cuda")
    assert json.loads((toy.run / "metrics.json").read_text())["per_type"]["colour"]["accuracy"] == 100


def train_one_epoch_and_stop(command, monkeypatch):
    def stop(_writer, *epochs):
        if epochs:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(HistoryWriter, "add", stop)
        qtgvqa(*command, status=1)


def test_neither_resuming_nor_streaming_changes_a_run(toy, tmp_path, monkeypatch, request):
    torch.use_deterministic_algorithms(True, warn_only=True)  # or a GPU adds up gradients in any order
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    command = [*toy.train_command, "--device", "cuda"]
    qtgvqa(*command, "--run", tmp_path / "whole")
    train_one_epoch_and_stop(command, monkeypatch)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    assert "from epoch 2" in qtgvqa(*command).stderr
    assert_same_run(toy.run, tmp_path / "whole")


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_goes_on_with_another_device(toy, monkeypatch, first, second):
    train_one_epoch_and_stop([*toy.train_command, "--device", first], monkeypatch)
    qtgvqa(*toy.train_command, "--device", second)
    losses = [epoch["train"]["terms"]["total"] for epoch in RunFolder(toy.run).read_history()]
    assert losses == sorted(losses, reverse=True)
    assert RunFolder(toy.run).read_manifest().resumptions[0].device.startswith(second)


def test_running_out_of_memory_names_the_remedy(toy, monkeypatch):
    monkeypatch.setattr(Trainer, "prepare", lambda _: torch.empty(1 << 40, device="cuda"))
    message = qtgvqa(*toy.train_command, "--device", "cuda", status=1).stderr
    assert "the GPU is out of memory. Lower the batch size" in message
