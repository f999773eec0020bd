"""Towers that are not built as CLIP's transformers are, run by open_clip's own code."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from qtgvqa.features.clip.towers import pixel_statistics


class _Tower:
    def __init__(self, clip: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self._clip: Any = clip if device.type == "cpu" else deepcopy(clip).to(device)
        self._device, self._dtype = device, dtype

    def _precision(self) -> torch.autocast:
        is_mixed = self._dtype != torch.float32
        return torch.autocast(self._device.type, self._dtype if is_mixed else None, enabled=is_mixed)


class OtherImageTower(_Tower):
    def __call__(self, pixels: Tensor) -> Tensor:
        """uint8 [N, 3, size, size] to [N, width]."""
        mean, std = pixel_statistics(self._clip).to(self._device)
        with self._precision():
            return self._clip.encode_image((pixels - mean) / std, normalize=False)


class OtherTextTower(_Tower):
    def __call__(self, sentences: list[list[int]]) -> Tensor:
        """Token lists, padded as their tokenizer does, to [N, width]."""
        with self._precision():
            return self._clip.encode_text(torch.tensor(sentences, device=self._device), normalize=False)
