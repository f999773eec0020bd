"""Runs this folder's tests on pretend CUDA devices, so that a machine without a GPU checks the CUDA paths too."""

import subprocess
import sys

import pytest
import torch

CAN_PRETEND = torch.version.cuda and hasattr(torch._C, "_ensureCUDADeviceGuardSet")
pytestmark = pytest.mark.skipif(not CAN_PRETEND, reason="needs a CUDA build of torch, later than 2.9")

ON_ONE_DEVICE = "test_training or test_extraction"
ON_TWO_DEVICES = "test_stages"


@pytest.mark.parametrize(("count", "chosen"), [(1, ON_ONE_DEVICE), (2, ON_TWO_DEVICES)])
def test_the_gpu_tests_pass_on_pretend_devices(request, tmp_path, count, chosen):
    options = [f"--pretend-gpus={count}", f"--basetemp={tmp_path}", "-m=gpu", f"-k={chosen}", "--tb=short", "--quiet"]
    command = [sys.executable, "-m", "pytest", request.path.parent, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
