"""The GPUs to compute on. One that is present but unusable stops the command, which would else hold it for nothing."""

import os
import shutil
import subprocess
import warnings

import torch

from qtgvqa.pipeline.common.errors import InputError

_OTHER_BUILD = 'make install TORCH="torch torchvision --index-url https://download.pytorch.org/whl/{}"'
_WAY_OUT = "To compute on the CPU instead, pass --device cpu (make: DEVICE=cpu)."
_FIRST_DRIVER_FOR_CUDA = {12: 525, 13: 580}
_CAPABILITIES_OF_CUDA_12_6 = (5.0, 9.0)  # the last build for V100 and GTX 10xx
_QUERY_SECONDS = 60


def usable_gpus(most: int | None = None) -> list[torch.device]:
    """The first of the visible GPUs, or none if this process has none."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            if _holds_a_gpu():
                raise _unusable(str(complaints[0].message) if complaints else "it finds no CUDA device")
            return []
        gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())][:most]
        for gpu in gpus:
            try:
                torch.ones(1, device=gpu).item()  # a build that lacks the GPU's architecture fails only in a kernel
            except RuntimeError as error:
                raise _unusable(str(error)) from error
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build its kernel anew for each shape
    torch.backends.cudnn.allow_tf32 = False  # or float32 would have 10 bits in convolutions and LSTMs
    return gpus


def _holds_a_gpu() -> bool:
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if first_visible in ("", "-1", "NoDevFiles"):
        return False
    if "SLURM_JOB_ID" in os.environ:  # the node's other GPUs are not this job's
        return "CUDA_VISIBLE_DEVICES" in os.environ or int(os.environ.get("SLURM_GPUS_ON_NODE", 0)) > 0
    return bool(_ask_driver("name"))


def _ask_driver(field: str) -> str:
    """About the first GPU. Empty if there is none, or no driver."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=False, timeout=_QUERY_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(
            f"NVIDIA's driver hangs: `nvidia-smi` gave no answer. Use another node.\n{_WAY_OUT}"
        ) from error
    return "" if answer.returncode else answer.stdout.partition("\n")[0].strip()


def _unusable(complaint: str) -> InputError:
    name, driver = _ask_driver("name"), _ask_driver("driver_version")
    gpu = f"the {name} (driver {driver})" if name else "this job's GPU"
    problem = f"torch {torch.__version__} cannot use {gpu}"
    complaint = complaint.partition("\n")[0]
    cause, remedy = _diagnosis(complaint, driver) if name else (complaint, "Check that `nvidia-smi` works there.")
    return InputError(f"{problem}: {cause}.\n{remedy}\n{_WAY_OUT}")


def _diagnosis(complaint: str, driver: str) -> tuple[str, str]:
    """The cause, and the remedy."""
    driver_series = int(driver.partition(".")[0])
    if driver_series < _FIRST_DRIVER_FOR_CUDA[12]:
        return "the driver is too old", f"Have it updated to {_FIRST_DRIVER_FOR_CUDA[12]} or later."
    lowest, highest = _CAPABILITIES_OF_CUDA_12_6
    answer = _ask_driver("compute_cap")
    capability = float(answer) if answer[:1].isdigit() else highest
    if capability < lowest:
        return "no build supports so old a GPU", "Use another GPU."
    newer_build = "cu130" if driver_series >= _FIRST_DRIVER_FOR_CUDA[13] else "cu128"
    build = "cu126" if capability <= highest else newer_build
    install = f"This installs a build that can:\n  {_OTHER_BUILD.format(build)}"
    if not torch.version.cuda:
        return "it is built without CUDA", install
    needed_series = _FIRST_DRIVER_FOR_CUDA.get(int(torch.version.cuda.partition(".")[0]), 0)
    if driver_series < needed_series:
        return f"it is built for CUDA {torch.version.cuda}, which needs driver {needed_series}", install
    if "no kernel image" in complaint:
        return f"it has no code for compute capability {capability}", install
    return complaint, "See with `nvidia-smi` whether another process has taken the GPU, or its memory."
