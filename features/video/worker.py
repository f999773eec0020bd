"""A decoding process: pickled requests on standard input, pickled results on standard output."""

import os
import pickle
import signal
import sys

import torch

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video.read import read_video
from qtgvqa.features.video.sampled import SampledVideo


def serve(patience_seconds: int) -> None:
    torch.set_num_threads(1)
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not write into the results

    def heartbeat() -> None:
        # Unhandled, the alarm ends the process even while a hung decoder holds the GIL.
        signal.alarm(patience_seconds)

    while True:
        path, selection, allow_decord = pickle.load(sys.stdin.buffer)  # EOFError ends a worker whose parent is gone
        heartbeat()
        result: SampledVideo | VideoError
        try:
            result = read_video(path, selection, allow_decord, heartbeat)
        except VideoError as error:
            result = error
        except Exception as error:
            result = VideoError(f"the decoder failed with {error!r}")
        signal.alarm(0)
        pickle.dump(result, results, pickle.HIGHEST_PROTOCOL)
        results.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
