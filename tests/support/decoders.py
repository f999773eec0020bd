"""Decoding processes that serve one test after another, since each takes seconds to start."""

from qtgvqa.features.video.pool import _Worker

_idle = []


class KeptWorker(_Worker):
    def close(self):
        _idle.append(self)


def kept_worker(patience_seconds):
    return _idle.pop() if _idle else KeptWorker(patience_seconds)


def stop_all():
    while _idle:
        _Worker.close(_idle.pop())
