"""The image tower's layers in int8, on a CPU. There is one way for processors with VNNI, and one for those without.

N frames, L tokens, W width. The class token stays exact: its errors would go straight into the embedding.
"""

import statistics
import time
import timeit
from collections.abc import Callable
from functools import cache, partial, reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from qtgvqa.features.clip.linear import (
    ACTIVATIONS,
    CHANGED_OPERATOR,
    EXACT,
    USUAL_ROWS,
    Layers,
    Linear,
    NormedLinear,
    PackedLinear,
)
from qtgvqa.features.processor import has_any_of

_ZERO = 128  # inputs are unsigned, as the fast instructions need
_FIXED_STEP = 4 / 127  # normalised inputs are clipped at four standard deviations
_LARGEST_WEIGHT_WITH_VNNI = 127
_LARGEST_WEIGHT_WITHOUT = 64  # a sum of two products must fit 16 bits
_MIXED_CHANNELS = 32
# Scaling the differences takes time too. Products in int8 are 1.3 times as fast on Zen 2, and twice on Zen 3.
_WORTHWHILE_SPEEDUP = 1.6
_TIMINGS = 21


class _Product:
    """(levels - 128) step Wᵀ + b, with each row of W rounded to the integers up to `largest`."""

    def __init__(self, weight: Tensor, largest: int, step: float = 1, bias: Tensor | float = 0) -> None:
        self._step = step
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / largest
        integers = (weight / self._scales[:, None]).round_()
        self._integers = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), [USUAL_ROWS, weight.shape[1]])
        self._bias = bias - _ZERO * step * self._scales * integers.sum(1)
        self._zeros = torch.zeros_like(self._scales, dtype=torch.int64)

    def __call__(self, levels: Tensor, dtype: torch.dtype = torch.float32, activation: str = "none") -> Tensor:
        weights = self._integers, self._scales, self._zeros, self._bias
        return torch.ops.onednn.qlinear_pointwise(levels, self._step, 0, *weights, 1.0, 0, dtype, activation, [], "")


class FixedScaleLinear(NormedLinear):
    """Its input must be free of outliers: see `spreading_basis`. No frame's result depends on another frame."""

    def __init__(
        self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        super().__init__(weight, bias, device, dtype, activation)
        self._product = _Product(weight, _LARGEST_WEIGHT_WITH_VNNI, _FIXED_STEP, bias)
        self._gain = torch.full(weight.shape[1:], 1 / _FIXED_STEP)
        self._offset = torch.full(weight.shape[1:], _ZERO + 0.5)  # the half turns truncation into rounding

    def __call__(self, x: Tensor) -> Tensor:
        """[N, L, W] with the class token first, or the class tokens alone [N, W]."""
        if x.dim() == 2:
            return super().__call__(x)
        levels = F.layer_norm(x, x.shape[-1:], self._gain, self._offset).clamp_(0, 255).to(torch.uint8)
        out = self._product(levels, self._bias.dtype, self._activation)
        out[:, 0] = super().__call__(x[:, 0])
        return out


class _DifferenceLinear(PackedLinear):
    """W x = W mean + W (x - mean), over a run of one video's frames. Only the small second term is in int8."""

    def __init__(
        self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        super().__init__(weight, bias, device, dtype)
        self._activate = ACTIVATIONS[activation]
        self._product = _Product(weight, _LARGEST_WEIGHT_WITHOUT)
        self._offset = torch.tensor(_ZERO + 0.5)

    def __call__(self, x: Tensor) -> Tensor:
        """[N, L, W] with the class token first, or the class tokens alone [N, W]. Overwrites x."""
        if x.dim() == 2:
            return self._activate(super().__call__(x))
        mean = x.mean(0)  # [L, W]
        of_mean, of_class_tokens = super().__call__(torch.cat([mean, x[:, 0]])).split([len(mean), len(x)])
        differences = x.sub_(mean)
        reach = torch.maximum(differences.amax(-1, keepdim=True), -differences.amin(-1, keepdim=True))  # [N, L, 1]
        step = reach.clamp_(min=1e-6) / 127
        levels = torch.addcmul(self._offset, differences, 1 / step, out=differences).to(torch.uint8)
        out = self._product(levels)
        torch.addcmul(of_mean, out, step, out=out)
        out[:, 0] = of_class_tokens
        return self._activate(out)


class NormedDifferenceLinear(NormedLinear, _DifferenceLinear):
    pass


class MixedDifferenceLinear(_DifferenceLinear):
    """For an input with outliers. A Hadamard matrix shares each of them out among the channels beside it."""

    def __init__(self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype) -> None:
        pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
        hadamard = reduce(torch.kron, [pair] * (_MIXED_CHANNELS.bit_length() - 1))
        self._hadamard = PackedLinear(hadamard, torch.zeros(_MIXED_CHANNELS), device, dtype)
        super().__init__(self._mixed(weight), bias, device, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(self._mixed(x))

    def _mixed(self, x: Tensor) -> Tensor:
        return self._hadamard(x.reshape(-1, _MIXED_CHANNELS)).view(x.shape)


FIXED_SCALE = Layers(FixedScaleLinear, Linear)
DIFFERENCES = Layers(NormedDifferenceLinear, MixedDifferenceLinear)


@cache
def quickest_layers(device: torch.device, dtype: torch.dtype) -> Layers:
    if device.type != "cpu" or not has_any_of("avx2"):
        return EXACT
    if has_any_of("avx512_vnni", "avx_vnni") and sums_are_exact(_LARGEST_WEIGHT_WITH_VNNI):
        return FIXED_SCALE
    if dtype == torch.float32 and sums_are_exact(_LARGEST_WEIGHT_WITHOUT) and _speedup() > _WORTHWHILE_SPEEDUP:
        return DIFFERENCES
    return EXACT


def sums_are_exact(largest_weight: int) -> bool:
    """Without VNNI, or where oneDNN is kept from using it, partial sums overflow without an error."""
    try:
        sums = _Product(torch.full((64, 64), float(largest_weight)), largest_weight)(torch.full((64, 64), 255).byte())
    except CHANGED_OPERATOR:
        return False
    return bool((sums == 64 * largest_weight * (255 - _ZERO)).all())


def _speedup() -> float:
    """Of int8 over float32. Processors with the same instructions differ in it, so it is measured."""
    weight, x = torch.ones(768, 768), torch.ones(800, 768)
    in_float = partial(Linear(weight, weight[0], x.device, x.dtype), x)
    in_int8 = partial(_Product(weight, _LARGEST_WEIGHT_WITHOUT), x.byte())
    thread_count = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        # In turns, so that whatever disturbs one also disturbs the other.
        return statistics.median(_seconds(in_float) / _seconds(in_int8) for _ in range(_TIMINGS))
    finally:
        torch.set_num_threads(thread_count)


def _seconds(work: Callable[[], object]) -> float:
    """By this thread's own clock, which stands still while a decoder has the core. Some systems' clocks are coarse."""
    return max(timeit.timeit(work, timer=time.thread_time, number=1), 1e-6)


def spreading_basis(width: int) -> Tensor:
    """A fixed random rotation [W, W], which spreads CLIP's few huge channels over all of them.

    It maps the vector of ones to itself, so it commutes with a LayerNorm that has no gain or bias.
    """
    matrices = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0))
    matrices[:, :, 0] = 1
    first, second = torch.linalg.qr(matrices).Q  # both start with the same column
    return first @ second.T
