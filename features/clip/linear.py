"""Frozen linear layers on the quickest floating-point kernel that their device has."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

USUAL_ROWS = 1600  # a hint for oneDNN's weight layout: 32 frames of 50 tokens
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "swish": partial(F.silu, inplace=True),
    "gelu": F.gelu,
}
CHANGED_OPERATOR = (AttributeError, RuntimeError, TypeError)  # torch does not promise oneDNN's operators


@cache
def _packing_works() -> bool:
    try:
        packed = torch.ops.mkldnn._reorder_linear_weight(torch.ones(8, 8), USUAL_ROWS)
        sums = torch.ops.mkldnn._linear_pointwise(torch.ones(8, 8), packed, torch.ones(8), "none", [], "")
    except CHANGED_OPERATOR:
        return False
    return bool((sums == 9).all())


class Linear:
    """x Wᵀ + b in `dtype`, followed by an activation under oneDNN's name for it."""

    def __init__(
        self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        self._weight = weight.to(device, dtype)
        self._bias = bias.to(device, dtype)
        self._activation = activation
        if device.type == "cpu" and self._gains_by_packing() and _packing_works():
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), USUAL_ROWS)

    def _gains_by_packing(self) -> bool:
        """With AVX-512, F.linear is the slower: it lays the weights out in each call, and MKL keeps AMD to AVX2."""
        return torch.backends.cpu.get_cpu_capability() == "AVX512"

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._bias.dtype)
        if self._weight.is_mkldnn:
            approximation = "none" if self._activation == "gelu" else ""
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, self._activation, [], approximation)
        return ACTIVATIONS[self._activation](F.linear(x, self._weight, self._bias))


class PackedLinear(Linear):
    """For products with few rows or columns, in which laying the weights out would take much of the time."""

    def _gains_by_packing(self) -> bool:
        return True


class NormedLinear(Linear):
    """After a LayerNorm, whose gain and bias must already be folded into the weights."""

    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(F.layer_norm(x, x.shape[-1:]))


class Layers(NamedTuple):
    """The kinds of layer in a transformer's block."""

    reading: type[NormedLinear]  # from the residual stream
    writing: type[Linear]  # into it


EXACT = Layers(NormedLinear, Linear)
