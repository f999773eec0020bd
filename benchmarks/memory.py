"""The whole extract command on long and on large videos."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.footage import generated_video, repeated_video
from benchmarks.machine import Machine, Row, run_command
from qtgvqa.pipeline.common.hardware import decoder_count

# A name, then the height, codec and seconds of a piece, and how often it is repeated.
_CASES = (
    ("Two minutes of 1080p H.264", 1080, "h264", 6, 20),
    ("An hour of 1080p H.264", 1080, "h264", 6, 600),
    ("A minute of 4K H.265", 2160, "h265", 2, 30),
)


def run(machine: Machine) -> Iterator[Row]:
    copies = 3 * decoder_count(machine.devices)  # every decoder busy, and the queue full
    yield f"Extracting {copies} videos", "Each file, MB", "Seconds in all", "Peak memory, GB"
    for name, height, codec, seconds, times in _CASES:
        piece = generated_video(machine.folder, height, codec, seconds)
        video = repeated_video(piece, times, machine.folder / f"{piece.stem}-x{times}.mp4")
        with tempfile.TemporaryDirectory(dir=machine.folder) as folder:
            for copy in range(copies):
                os.link(video, Path(folder, f"{copy}.mp4"))
            options = ["--weights", machine.weights, "--device", machine.device.type]
            usage = run_command("extract", "--videos", folder, "--cache", Path(folder, "cache"), *options)
        yield name, f"{video.stat().st_size / 1e6:,.0f}", f"{usage.seconds:.1f}", f"{usage.peak_gigabytes:.1f}"
