"""The hardware under test, and the clocks."""

import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import open_clip
import psutil
import torch

from qtgvqa.features.clip.backbone import find_backbone
from qtgvqa.features.clip.encoder import ClipEncoder
from qtgvqa.features.clip.weights import ARCHITECTURE, download_weights
from qtgvqa.pipeline.common import hardware
from qtgvqa.pipeline.common.allowance import usable_cores
from qtgvqa.pipeline.extraction.embedding import load_encoder

Row = tuple[str, ...]


class Usage(NamedTuple):
    seconds: float
    peak_gigabytes: float


class Machine:
    """One device, since the yardsticks use one."""

    def __init__(self, device: str, random_weights: bool, folder: Path) -> None:
        self.device, self.cores = hardware.choose_device(device), usable_cores()
        self.devices, self.folder = [self.device], folder
        self._random_weights = random_weights or self.device.type == "cuda"  # only a CPU's int8 needs the real ones
        self.dtype = hardware.encoder_dtype(self.device, "auto")
        folder.mkdir(parents=True, exist_ok=True)

    def describe(self) -> str:
        cpu = f"{self.cores} cores of {_processor_name()} ({torch.backends.cpu.get_cpu_capability()})"
        gpus = [torch.cuda.get_device_name(device) for device in self.devices if device.type == "cuda"]
        software = f"qtgvqa {version('qtgvqa')}, torch {torch.__version__}"
        weights = "random weights" if self._random_weights else "OpenAI's weights"
        rate = f"{self.matrix_rate / 1e9:,.0f} GFLOP/s in {self.dtype}"
        return f"{', '.join([cpu, *gpus])}; {software}; {weights} in {self.encoder.image_precision}; {rate}"

    @cached_property
    def weights(self) -> Path:
        if not self._random_weights:
            return download_weights()
        path = self.folder / "random-weights.pt"
        torch.save(open_clip.create_model(ARCHITECTURE).state_dict(), path)
        return path

    @cached_property
    def encoder(self) -> ClipEncoder:
        return load_encoder(find_backbone(weights=self.weights), self.devices, "auto")

    @cached_property
    def plain_clip(self) -> open_clip.CLIP:
        return open_clip.create_model(ARCHITECTURE, str(self.weights), device=self.device).eval()

    @cached_property
    def matrix_rate(self) -> float:
        """FLOP/s of one device, the best of twenty large products."""
        size = 8192 if self.device.type == "cuda" else 3072
        matrix = torch.randn(size, size, device=self.device).to(self.dtype)
        return 2 * size**3 / min(self.seconds(lambda: matrix @ matrix.T) for _ in range(20))

    def seconds(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter() - start


def _processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else []
    return names[0] if names else platform.machine()


def run_command(*arguments: object, stop_when: Callable[[str], bool] = lambda _: False) -> Usage:
    """Runs qtgvqa until it ends, or until `stop_when` accepts its messages. Memory includes its workers'."""
    with tempfile.NamedTemporaryFile() as log:
        command = [str(Path(sys.executable).with_name("qtgvqa")), *map(str, arguments)]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=log, stderr=log)
        while True:
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.1):
                    raise RuntimeError(Path(log.name).read_text())
                break
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, _memory(process))
            if stop_when(Path(log.name).read_text()):
                process.kill()
                break
        seconds = time.perf_counter() - start
        process.wait()
    return Usage(seconds, peak / 1e9)


def _memory(process: psutil.Process) -> int:
    """Bytes resident in the process and its children; libraries that they share count once."""
    children = (child.memory_info() for child in process.children(recursive=True))
    return process.memory_info().rss + sum(child.rss - getattr(child, "shared", 0) for child in children)
