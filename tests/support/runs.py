import torch

from qtgvqa.pipeline.runs.checkpoints import load_checkpoint
from qtgvqa.pipeline.runs.folder import RunFolder


def weights(run, name="last.pt"):
    return load_checkpoint(run / name)["model"]


def same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def assert_same_run(first, second):
    for name in ("best.pt", "last.pt"):
        assert same_weights(weights(first, name), weights(second, name))
    histories = [[epoch | {"seconds": 0} for epoch in RunFolder(run).read_history()] for run in (first, second)]
    assert histories[0] == histories[1]
