"""Chooses the device, the precision and the number of workers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from qtgvqa.features.processor import has_any_of
from qtgvqa.pipeline.common.allowance import usable_bytes, usable_cores
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError
from qtgvqa.pipeline.common.gpus import usable_gpus

_DECODERS_PER_GPU = 16
_BYTES_PER_DECODER = 600 << 20  # with 4K frames, and the two videos that it may be ahead
_BYTES_BESIDE_DECODERS = 3 << 30


def choose_devices(requested: str, most: int | None = None) -> list[torch.device]:
    """The visible GPUs, or else the CPU."""
    if requested != "cpu" and (gpus := usable_gpus(most)):
        return gpus
    if requested == "cuda":
        raise InputError("--device cuda was asked for, but PyTorch sees no CUDA device")
    return [torch.device("cpu")]


def choose_device(requested: str) -> torch.device:
    return choose_devices(requested, most=1)[0]


@contextmanager
def explaining_lack_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
            raise WorkFailedError(f"out of memory. {remedy}, or give the job more (make: MEMORY=).") from error
        if re.search("out of memory|ALLOC_FAILED", str(error)):
            advice = "or use a GPU with more free memory; `nvidia-smi` shows what else holds some"
            raise WorkFailedError(f"the GPU is out of memory. {remedy}, {advice}.") from error
        raise


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """Only where there are instructions for it: emulated bfloat16 is slower than float32."""
    if precision == "fp32":
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has_instructions = has_any_of("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's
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
    lanes_per_device = 2 if devices[0].type == "cuda" else min(usable_cores(), torch.get_num_threads())
    return devices * lanes_per_device


def decoder_count(devices: list[torch.device]) -> int:
    """A GPU waits for the decoders. A CPU's encoder takes most of the time, and each decoder costs memory."""
    cores = usable_cores()
    wanted = _DECODERS_PER_GPU * len(devices) if devices[0].type == "cuda" else max(2, cores // 2)
    return decoders_that_fit(min(cores, wanted))


def decoders_that_fit(wanted: int) -> int:
    room = (usable_bytes() - _BYTES_BESIDE_DECODERS) // _BYTES_PER_DECODER
    return max(1, min(wanted, room))
