"""Seconds a video, start-up aside."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import yardsticks
from benchmarks.footage import generated_video
from benchmarks.machine import Machine, Row
from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import WHOLE_VIDEO, Pixels
from qtgvqa.pipeline.datasets.videos import find_videos
from qtgvqa.pipeline.hardware import decoder_count

_GENERATED = [(360, "h264", 10), (360, "h265", 30), (720, "h264", 30), (720, "h265", 10)]
_GENERATED += [(1080, "h264", 6), (1080, "h265", 30)]
_COPIES_PER_DECODER = {"cpu": 4, "cuda": 32}  # enough work to dwarf the start-up that is subtracted
_FLOP_PER_FRAME = 8.2e9  # 8.8 less the last block's unused tokens


def run(machine: Machine, folder: Path | None) -> Iterator[Row]:
    if folder:
        paths = [folder / name for name in find_videos(folder)[0]]
    else:
        paths = [generated_video(machine.folder, *kind) for kind in _GENERATED]
    ways = (
        partial(yardsticks.published_extraction, machine.plain_clip, device=machine.device),
        partial(yardsticks.careful_extraction, machine.plain_clip, device=machine.device, dtype=machine.dtype),
    )
    one_frame, copies = (
        generated_video(machine.folder, 360, "h264", 0.04),
        _COPIES_PER_DECODER[machine.device.type] * decoder_count(machine.devices),
    )
    for way in ways:
        way(one_frame)
    start_up = min(machine.seconds(partial(_extract, machine, [one_frame] * copies)) for _ in range(3))

    yield "Video", "Published, s", "Careful, s", "qtgvqa, s", "Limit without int8, s", "Over published", "Over careful"
    rows = []
    for path in paths:
        ours = (machine.seconds(partial(_extract, machine, [path] * copies)) - start_up) / copies
        rows.append([*(machine.seconds(partial(way, path)) for way in ways), ours, _limit(machine, path)])
        yield _row(path.name, *rows[-1])
    yield _row("Mean", *np.mean(rows, 0))


def _row(name: str, published: float, careful: float, ours: float, limit: float) -> Row:
    times = (f"{seconds:.2f}" for seconds in (published, careful, ours, limit))
    return name, *times, f"{published / ours:.1f}x", f"{careful / ours:.1f}x"


def _extract(machine: Machine, paths: list[Path]) -> None:
    def decoded(pool: DecoderPool) -> Iterator[tuple[int, Pixels]]:
        for position, outcome in pool:
            if isinstance(outcome, VideoError):
                raise outcome
            yield position, outcome.pixels

    with DecoderPool([(path, WHOLE_VIDEO) for path in paths], decoder_count(machine.devices)) as pool:
        list(machine.encoder.embed_videos(decoded(pool)))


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
