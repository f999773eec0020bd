"""Seconds a video, start-up aside."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks import yardsticks
from benchmarks.footage import generated_video
from benchmarks.machine import Machine, Row
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import DEFAULT_SAMPLING, Sampling
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import Pixels, Selection
from qtgvqa.pipeline.common.hardware import decoder_count
from qtgvqa.pipeline.datasets.videos import find_videos

_GENERATED = [(360, "h264", 10), (360, "h265", 30), (720, "h264", 30), (720, "h265", 10)]
_GENERATED += [(1080, "h264", 6), (1080, "h265", 30)]
_COPIES_PER_DECODER = {"cpu": 4, "cuda": 8}  # enough work to dwarf the start-up that is subtracted
_FLOP_PER_FRAME = 8.2e9  # 8.8 less the last block's unused tokens


def run(machine: Machine, folder: Path | None) -> Iterator[Row]:
    paths = _videos(machine, folder)
    one_frame = generated_video(machine.folder, 360, "h264", 0.04)
    for way in (_published, _careful):
        way(machine, one_frame)
    start_up = min(_ours(machine, one_frame) for _ in range(2))

    yield "Video", "Published, s", "Careful, s", "qtgvqa, s", "Limit without int8, s", "Over published", "Over careful"
    rows = []
    for path in paths:
        ours = _ours(machine, path) - start_up
        rows.append([_published(machine, path), _careful(machine, path), ours, _limit(machine, path)])
        yield _row(path.name, *rows[-1])
    yield _row("Mean", *np.mean(rows, 0))


def compare_samplings(machine: Machine, folder: Path | None) -> Iterator[Row]:
    one_frame = generated_video(machine.folder, 360, "h264", 0.04)
    start_up = min(_ours(machine, one_frame) for _ in range(2))
    yield "Video", "8 x 16 frames, s", "8 x 1, s", "Ratio"
    for path in _videos(machine, folder):
        default, few = (_ours(machine, path, Sampling(8, frames)) - start_up for frames in (16, 1))
        yield path.name, f"{default:.3g}", f"{few:.3g}", f"{default / few:.1f}x"


def _videos(machine: Machine, folder: Path | None) -> list[Path]:
    if folder:
        return [folder / name for name in find_videos(folder)[0]]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda kind: generated_video(machine.folder, *kind), _GENERATED))


def _row(name: str, published: float, careful: float, ours: float, limit: float) -> Row:
    times = (f"{seconds:.3g}" for seconds in (published, careful, ours, limit))
    return name, *times, f"{published / ours:.1f}x", f"{careful / ours:.1f}x"


def _published(machine: Machine, path: Path) -> float:
    clip = machine.plain_clip
    return machine.seconds(lambda: yardsticks.published_extraction(clip, path, machine.device))


def _careful(machine: Machine, path: Path) -> float:
    clip, device, dtype, cores = machine.plain_clip, machine.device, machine.dtype, machine.cores
    if device.type == "cpu":
        return machine.seconds(lambda: yardsticks.careful_extraction(clip, path, device, dtype))
    paths = [path] * 2 * cores
    seconds = machine.seconds(lambda: yardsticks.careful_extraction_for_a_gpu(clip, paths, device, dtype, cores))
    return seconds / len(paths)


def _ours(machine: Machine, path: Path, sampling: Sampling = DEFAULT_SAMPLING) -> float:
    def decoded(pool: DecoderPool) -> Iterator[tuple[int, Pixels]]:
        for position, outcome in pool:
            if isinstance(outcome, VideoError):
                raise outcome
            yield position, outcome.pixels

    def extract() -> None:
        with DecoderPool(orders, decoders) as pool:
            list(encoder.embed_videos(decoded(pool)))

    decoders, encoder = decoder_count(machine.devices), machine.encoder
    orders = [(path, Selection(sampling))] * decoders * _COPIES_PER_DECODER[machine.device.type]
    return machine.seconds(extract) / len(orders)


def _limit(machine: Machine, path: Path) -> float:
    """Decoding spread over all cores, and CLIP at the matrix rate: one after the other on a CPU, else at once."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    start = time.process_time()
    frames = len(read_video(path).pixels)
    decoding = (time.process_time() - start) / machine.cores
    torch.set_num_threads(threads)
    encoding = frames * _FLOP_PER_FRAME / machine.matrix_rate
    return decoding + encoding if machine.device.type == "cpu" else max(decoding, encoding)
