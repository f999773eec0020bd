"""Which instructions the processor has."""

import torch


def has_any_of(*instructions: str) -> bool:
    """By the names of `torch.cpu.get_capabilities`."""
    if hasattr(torch.cpu, "get_capabilities"):
        known = torch.cpu.get_capabilities()
    else:  # as in torch 2.9
        known = {
            "avx2": torch.cpu._is_avx2_supported(),
            "avx512_bf16": torch.cpu._is_avx512_bf16_supported(),
            "avx512_vnni": torch.cpu._is_vnni_supported(),
        }
    return any(known.get(name) for name in instructions)
