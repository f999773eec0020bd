"""Copies to a GPU that do not make the processor wait for it."""

import torch
from torch import Tensor


def to_device(values: object, device: torch.device) -> Tensor:
    """From a tensor on the CPU, an array or a list."""
    tensor = torch.as_tensor(values)
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)
