"""Training steps as CUDA graphs. A GPU runs a step's many small kernels faster than Python starts them."""

from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor

from qtgvqa.models import Batch, Model

# From the questions' rows and their batch to figures for the log
Step = Callable[[Tensor, Batch], dict[str, Tensor]]

_MOST_GRAPHS = 96  # each keeps a batch in memory; further shapes run the plain way


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    figures: dict[str, Tensor]


def can_replay(model: Model, device: torch.device) -> bool:
    """A subclass must say so itself, since it may have added work that a graph would leave out."""
    return device.type == "cuda" and vars(type(model)).get("is_replayable", False)


class ReplayedStep:
    """Batches differ in their numbers of questions and videos, so each shape gets a graph when it comes again."""

    def __init__(self) -> None:
        self._memory = torch.cuda.graph_pool_handle()
        self._shapes_seen: set[object] = set()
        self._recordings: dict[object, _Recording] = {}

    def __call__(self, step: Step, rows: Tensor, batch: Batch) -> dict[str, Tensor]:
        """`step` must always be the same. Keeping it would keep its trainer on the GPU after the run."""
        values = (getattr(batch, field.name) for field in fields(batch))
        inputs = [rows, *(value for value in values if isinstance(value, Tensor) and value.numel())]
        shape = tuple(tensor.shape for tensor in inputs)
        if shape in self._recordings:
            for recorded, given in zip(self._recordings[shape].inputs, inputs, strict=True):
                recorded.copy_(given)
        elif shape in self._shapes_seen and len(self._recordings) < _MOST_GRAPHS:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._memory):
                figures = step(rows, batch)
            self._recordings[shape] = _Recording(graph, inputs, figures)
        else:
            self._shapes_seen.add(shape)
            return step(rows, batch)
        recording = self._recordings[shape]
        recording.graph.replay()
        # The graphs share their memory, so the next one may write over these.
        return {name: value.clone() for name, value in recording.figures.items()}
