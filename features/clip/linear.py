"""Frozen linear layers on the quickest kernel that their device has.

N frames, L tokens, W width.
"""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from qtgvqa.features.processor import has_any_of

_USUAL_ROWS = 1600  # a hint for oneDNN's weight layout: 32 frames of 50 tokens
_INT8_STEP = 4 / 127  # normalised inputs are clipped at four standard deviations
_INT8_ZERO = 128
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "swish": partial(F.silu, inplace=True),
    "gelu": F.gelu,
}
_CHANGED_OPERATOR = (AttributeError, RuntimeError, TypeError)  # torch does not promise oneDNN's operators


@cache
def _packing_works() -> bool:
    try:
        packed = torch.ops.mkldnn._reorder_linear_weight(torch.ones(8, 8), _USUAL_ROWS)
        sums = torch.ops.mkldnn._linear_pointwise(torch.ones(8, 8), packed, torch.ones(8), "none", [], "")
    except _CHANGED_OPERATOR:
        return False
    return bool((sums == 9).all())


def _packs_weights(device: torch.device) -> bool:
    """With AVX-512, F.linear is the slower: it lays the weights out in each call, and MKL keeps AMD to AVX2."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512" and _packing_works()


class Linear:
    """x Wᵀ + b in `dtype`, followed by an activation under oneDNN's name for it."""

    def __init__(
        self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        self._weight, self._bias, self._activation = weight.to(device, dtype), bias.to(device, dtype), activation
        if _packs_weights(device):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), _USUAL_ROWS)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._bias.dtype)
        if self._weight.is_mkldnn:
            approximation = "none" if self._activation == "gelu" else ""
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, self._activation, [], approximation)
        return _ACTIVATIONS[self._activation](F.linear(x, self._weight, self._bias))


class NormedLinear(Linear):
    """After a LayerNorm, whose gain and bias must already be folded into the weights."""

    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(F.layer_norm(x, x.shape[-1:]))


class Int8NormedLinear(NormedLinear):
    """The same with the patch tokens in int8, on a CPU. Its input must be free of outliers: see `spreading_basis`.

    The scale is fixed, so a frame's result does not depend on the rest of its batch.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor, device: torch.device, dtype: torch.dtype, activation: str = "none"
    ) -> None:
        super().__init__(weight, bias, device, dtype, activation)
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        integers = (weight / self._scales[:, None]).round_()
        self._integers = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), [_USUAL_ROWS, weight.shape[1]])
        # Inputs are unsigned, as the fast instructions need; the bias takes their offset out again.
        self._offset_bias = bias - _INT8_ZERO * _INT8_STEP * self._scales * integers.sum(1)
        self._gain = torch.full(weight.shape[1:], 1 / _INT8_STEP)
        self._offset = torch.full(weight.shape[1:], _INT8_ZERO + 0.5)  # the half turns truncation into rounding

    def __call__(self, x: Tensor) -> Tensor:
        """[N, L, W] with the class token first, or the class tokens alone [N, W]."""
        if x.dim() == 2:
            return super().__call__(x)
        levels = F.layer_norm(x, x.shape[-1:], self._gain, self._offset).clamp_(0, 255).to(torch.uint8)
        out = _int8_product(
            levels, _INT8_STEP, self._integers, self._scales, self._offset_bias, self._bias.dtype, self._activation
        )
        # The class token's errors would go straight into the embedding, while the patches' average out.
        out[:, 0] = super().__call__(x[:, 0])
        return out


def _int8_product(
    levels: Tensor,
    step: float,
    integers: Tensor,
    scales: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype,
    activation: str,
) -> Tensor:
    zeros = torch.zeros_like(scales, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        levels, step, 0, integers, scales, zeros, bias, 1.0, 0, dtype, activation, [], ""
    )


def has_fast_exact_int8(device: torch.device) -> bool:
    if not (device.type == "cpu" and has_any_of("avx512_vnni", "avx_vnni")):
        return False
    try:
        integers = torch.ops.onednn.qlinear_prepack(torch.full((64, 64), 127, dtype=torch.int8), [64, 64])
        levels = torch.full((64, 64), 255, dtype=torch.uint8)
        sums = _int8_product(levels, 1.0, integers, torch.ones(64), None, torch.float32, "none")
    except _CHANGED_OPERATOR:
        return False
    # Where oneDNN is kept from using VNNI, its 16-bit partial sums overflow without an error.
    return bool((sums == 64 * 127 * 255).all())


def spreading_basis(width: int) -> Tensor:
    """A fixed random rotation [W, W], which spreads CLIP's few huge channels over all of them.

    It maps the vector of ones to itself, so it commutes with a LayerNorm that has no gain or bias.
    """
    matrices = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0))
    matrices[:, :, 0] = 1
    first, second = torch.linalg.qr(matrices).Q  # both start with the same column
    return first @ second.T
