"""Chooses the device and the precision."""

import torch

from qtgvqa.pipeline.cores import usable_cores
from qtgvqa.pipeline.errors import InputError


def choose_devices(requested: str) -> list[torch.device]:
    """Every visible GPU, or else the CPU."""
    if requested != "cpu" and torch.cuda.is_available():
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if requested == "cuda":
        raise InputError("--device cuda was asked for, but PyTorch sees no CUDA device")
    return [torch.device("cpu")]


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """Only where there are instructions for it: emulated bfloat16 is slower than float32."""
    if precision == "fp32":
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    has_instructions = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))  # the last is Arm's
    return has_instructions and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    """For the models of stage two."""
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, precision))


def mixed_precision_name(device: torch.device, precision: str) -> str:
    return "bfloat16" if uses_bfloat16(device, precision) else "float32"


def encoder_dtype(device: torch.device, precision: str) -> torch.dtype:
    if device.type == "cuda" and precision != "fp32":
        return torch.float16  # what OpenAI trained CLIP in
    return torch.bfloat16 if uses_bfloat16(device, precision) else torch.float32


def encoder_lanes(devices: list[torch.device]) -> list[torch.device]:
    """One lane a core; two a GPU, so that one fills pinned memory while the other computes."""
    return devices * (2 if devices[0].type == "cuda" else min(usable_cores(), torch.get_num_threads()))


def decoder_count(devices: list[torch.device]) -> int:
    """A GPU waits for the decoders. A CPU's encoder takes most of the time, and each decoder costs memory."""
    cores = usable_cores()
    return cores if devices[0].type == "cuda" else min(cores, max(2, cores // 2))
