"""Runs a tower on several GPUs, or on several cores, at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def run_in_lanes(
    build_tower: Callable[[torch.device], Callable[[Any], Tensor]],
    lanes: Sequence[torch.device],
    batches: Iterable[object],
) -> Iterator[NDArray[np.float16]]:
    """Each batch's embeddings, in order. A lane is a thread with a device; lanes on one device share a tower.

    On a CPU, single-threaded lanes never wait for each other while a decoder holds one of the cores.
    """
    towers = {device: build_tower(device) for device in set(lanes)}
    idle: SimpleQueue[torch.device] = SimpleQueue()
    for lane in lanes:
        idle.put(lane)

    @torch.inference_mode()
    def embed(batch: object) -> NDArray[np.float16]:
        device = idle.get()
        try:
            if isinstance(batch, Tensor) and device.type == "cuda":
                return towers[device](batch.pin_memory().to(device, non_blocking=True)).half().cpu().numpy()
            return towers[device](batch).half().cpu().numpy()
        finally:
            idle.put(device)

    thread_count = torch.get_num_threads()
    threads = ThreadPoolExecutor(len(lanes), initializer=torch.set_num_threads, initargs=(1,))
    running: deque[Future[NDArray[np.float16]]] = deque()
    try:
        torch.set_num_threads(1)  # the lanes have the cores, so whatever makes the batches would stall on a second one
        for batch in batches:
            running.append(threads.submit(embed, batch))
            if len(running) > 2 * len(lanes):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
