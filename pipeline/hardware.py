"""Chooses the device and the precision."""

import os

import torch

from qtgvqa.pipeline.errors import InputError


def choose_devices(requested: str) -> list[torch.device]:
    """Every visible GPU, or else the CPU."""
    if requested != "cpu" and torch.cuda.is_available():
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if requested == "cuda":
        raise InputError("--device cuda was asked for, but PyTorch sees no CUDA device")
    return [torch.device("cpu")]


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def encoder_dtype(device: torch.device, precision: str) -> torch.dtype:
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        return torch.float16  # what OpenAI trained CLIP in
    return torch.bfloat16 if has_native_bfloat16(device) else torch.float32


def encoder_lanes(devices: list[torch.device]) -> list[torch.device]:
    """One lane a core; two a GPU, so that one fills pinned memory while the other computes."""
    return devices * (2 if devices[0].type == "cuda" else min(usable_cores(), torch.get_num_threads()))


def usable_cores() -> int:
    """A cluster job may use only some of its node's cores."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
