"""A running average of the trained parameters, which is what validation and the best checkpoint then get.

torch's AveragedModel would copy the whole model, with a frozen text tower and with buffers that each epoch refits.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


class WeightAverage:
    def __init__(self, parameters: Sequence[Tensor], steps: int) -> None:
        """Exponential, with a memory of about so many steps. With 1 it is the parameters themselves."""
        self._parameters = list(parameters) if steps > 1 else []
        self._steps = steps
        self.values = [parameter.detach().clone() for parameter in self._parameters]

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Steps count from 0. The memory starts short, so that the random start is soon forgotten."""
        if self.values:
            torch._foreach_lerp_(self.values, self._parameters, max(1 / self._steps, 4 / (4 + step)))

    def load(self, values: Sequence[Tensor]) -> None:
        self.values = [value.to(own.device) for value, own in zip(values, self.values, strict=True)]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        own = [parameter.data for parameter in self._parameters]
        self._set(self.values)
        try:
            yield
        finally:
            self._set(own)

    def _set(self, values: Sequence[Tensor]) -> None:
        for parameter, value in zip(self._parameters, values, strict=True):
            parameter.data = value
