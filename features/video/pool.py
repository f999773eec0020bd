"""Decodes videos in worker processes, so that a hang or a crash costs one video."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from typing import Self

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.sampled import SampledVideo, Selection

Order = tuple[Path, Selection]
Outcome = SampledVideo | VideoError


class DecoderPool:
    """Starts decoding at once, and stays at most two videos a worker ahead of its consumer."""

    def __init__(
        self,
        orders: Sequence[Order],
        workers: int,
        patience_seconds: int = 60,
        after_decoding: Callable[[Path], object] = lambda _: None,
    ) -> None:
        """`after_decoding` gets each readable file once, in a thread of the pool, before its first outcome is given."""
        self._after_decoding = cache(after_decoding)
        self._turns = {path: Lock() for path, _ in orders}  # the segments of one file are decoded at the same time
        self._workers = [_Worker(patience_seconds) for _ in range(workers)]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(2 * workers)  # so that no worker waits during `after_decoding`
        self._waiting = enumerate(orders)
        self._running: dict[Future[Outcome], int] = {}
        self._submit(2 * workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown(cancel_futures=True)

    def __iter__(self) -> Iterator[tuple[int, Outcome]]:
        """Each order's position and outcome, in the order they finish."""
        while self._running:
            finished, _ = wait(self._running, return_when=FIRST_COMPLETED)
            future = min(finished, key=self._running.__getitem__)
            position = self._running.pop(future)
            self._submit(1)
            yield position, future.result()

    def start(self, order: Order) -> Future[Outcome]:
        """One more video, apart from the others."""
        return self._threads.submit(self._decode, order)

    def _submit(self, count: int) -> None:
        for position, order in islice(self._waiting, count):
            self._running[self.start(order)] = position

    def _decode(self, order: Order) -> Outcome:
        outcome = self._ask_a_worker(order)
        path = order[0]
        if isinstance(outcome, SampledVideo) and path in self._turns:
            with self._turns[path]:
                self._after_decoding(path)
        return outcome

    def _ask_a_worker(self, order: Order) -> Outcome:
        worker = self._idle.get()
        try:
            for allow_decord in (True, False):
                outcome = worker.ask(*order, allow_decord)
                if not isinstance(outcome, int):
                    return outcome
            if outcome == -signal.SIGALRM:
                return VideoError(f"the decoder made no progress for {worker.patience_seconds} s")
            return VideoError(f"the decoder crashed with status {outcome}")
        finally:
            self._idle.put(worker)


class _Worker:
    # A plain subprocess: multiprocessing would fork CUDA's state or run the caller's script again.

    def __init__(self, patience_seconds: int) -> None:
        self.patience_seconds = patience_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._lock = Lock()

    def ask(self, path: Path, selection: Selection, allow_decord: bool) -> Outcome | int:
        """The outcome, or the exit status if the process died."""
        with self._lock:
            if self._is_closed:
                return VideoError("extraction was stopped")
            process = self._process = self._process or self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump((path.absolute(), selection, allow_decord), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._stop()
            return process.wait()

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "qtgvqa.features.video.worker", str(self.patience_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C reaches the parent alone, which then stops its workers
        )

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()
