"""A user's own model, named by its import path. docs/models.md has one that works, which test_docs.py runs."""

import sys
from types import SimpleNamespace

import pytest

from support.commands import qtgvqa

MODEL = """
from dataclasses import dataclass
import torch
from qtgvqa.models import Model

class Base(Model):
    sign = 1
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.weight = torch.nn.Parameter(torch.ones(setup.width))
    def score(self, batch):
        return self.sign * (batch.statements * self.weight).sum(-1)

class Mine(Base):
    {}
"""


@pytest.fixture
def own(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    places = ["--cache", toy.cache, "--run", toy.run, "--model", "mine:Mine"]
    yield SimpleNamespace(
        write=lambda body: (tmp_path / "mine.py").write_text(MODEL.format(body)),
        train=["train", "--annotations", toy.train, *places, "--epochs", 1],
        eval=["eval", "--annotations", toy.test, *places],
    )
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def prepare(self, features): self.sign = -1", "other scores after saving and loading"),
        ("def forward(self, batch): return self.score(batch)", "Override `score`"),
        ("class Settings: rank: int = 1", "must be a dataclass"),
        ("@dataclass\n    class Settings: sizes: tuple = (1, 2)", "sizes must be a bool, int"),
        ("@dataclass\n    class Settings: rank: int = None", "rank must be a whole number"),
    ],
)
def test_a_model_that_evaluation_could_not_repeat_is_refused(own, body, cause):
    own.write(body)
    assert cause in qtgvqa(*own.train, status=2).stderr


def test_an_edit_counts_once_it_is_the_code_that_runs(own):
    own.write("def answer_loss(self, *given): return super().answer_loss(*given) * self.weight[0]")
    qtgvqa(*own.train)
    own.write("sign = -1")
    assert "has changed" not in qtgvqa(*own.eval).stderr
    _earlier = sys.modules.pop("mine")
    assert "has changed" in qtgvqa(*own.eval).stderr
