import os
import signal
import time

import pytest

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import pool as pool_module
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.sampled import WHOLE_VIDEO
from support.videos import shown_numbers, write_video

pytestmark = pytest.mark.own_decoders


def orders(*paths):
    return [(path, WHOLE_VIDEO) for path in paths]


def test_each_outcome_belongs_to_its_path(tmp_path):
    paths = [write_video(tmp_path / f"é {n}%d:x.mp4", 3, first=10 * n) for n in range(6)]
    os.mkfifo(tmp_path / "pipe.mp4")
    with DecoderPool(orders(*paths, tmp_path / "gone.mp4", tmp_path / "pipe.mp4"), workers=2) as pool:
        outcomes = dict(pool)
    assert "No such file" in str(outcomes.pop(6))
    assert "not a regular file" in str(outcomes.pop(7))
    assert {n: shown_numbers(video.pixels)[0] for n, video in outcomes.items()} == {n: 10 * n for n in range(6)}


def test_a_hang_costs_one_video(tmp_path):
    class NeverEnds(type(tmp_path)):
        """Arrives in the worker as a path whose first use blocks."""

        def __reduce__(self):
            return eval, ("type('P', (), {'is_dir': lambda _: __import__('time').sleep(60)})()",)

    with DecoderPool(orders(NeverEnds(tmp_path), write_video(tmp_path / "a.mp4", 3)), 1, patience_seconds=1) as pool:
        outcomes = dict(pool)
    assert isinstance(outcomes[0], VideoError)
    assert "no progress for 1 s" in str(outcomes[0])
    assert outcomes[1].frame_count == 3


def test_a_crashed_worker_is_replaced_and_none_is_left(tmp_path, monkeypatch):
    processes, start = [], pool_module._Worker._start

    def start_and_kill_the_first(worker):
        processes.append(start(worker))
        if len(processes) == 1:
            os.kill(processes[0].pid, signal.SIGKILL)
        return processes[-1]

    monkeypatch.setattr(pool_module._Worker, "_start", start_and_kill_the_first)
    with DecoderPool(orders(write_video(tmp_path / "a.mp4", 3)), 1) as pool:
        assert dict(pool)[0].frame_count == 3
    assert [process.returncode for process in processes] == [-signal.SIGKILL] * 2


def test_a_file_that_is_ordered_many_times_is_followed_up_once(tmp_path):
    path, followed_up = write_video(tmp_path / "a.mp4", 3), []
    with DecoderPool(orders(*[path] * 6), 1, after_decoding=lambda p: (time.sleep(0.2), followed_up.append(p))) as pool:
        assert [list(followed_up) for _ in pool] == [[path]] * 6
