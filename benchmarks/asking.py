"""Seconds to an answer about a video that no cache holds."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.dataset import write_questions
from benchmarks.footage import generated_video
from benchmarks.machine import Machine, Row, run_command
from qtgvqa.pipeline.ask import Answerer

_QUESTION, _OPTIONS = "What color is the car?", ["red", "blue", "white", "black"]


def run(machine: Machine) -> Iterator[Row]:
    videos = [generated_video(machine.folder, *kind) for kind in ((360, "h264", 10), (1080, "h264", 6))]
    shared = ["--weights", machine.weights, "--device", machine.device.type]
    with TemporaryDirectory(dir=machine.folder) as name:
        data = Path(name)
        generated_video(data, 90, "h264", 0.2).rename(data / "0.mp4")
        for split in ("train", "test"):
            write_questions(data / f"{split}.jsonl", 8, 1)
        places = ["--data", data, "--videos", data, "--cache", data / "cache", "--run", data / "run"]
        run_command("all", *places, *shared, "--epochs", 1, "--set", "val_share=0")
        answerer = Answerer(data / "run", device=machine.device.type, weights=machine.weights)
        answerer.ask(data / "0.mp4", _QUESTION, _OPTIONS)
        words = ["--run", data / "run", "--question", _QUESTION, *(f"--option={option}" for option in _OPTIONS)]
        yield "Video", "`qtgvqa ask`", "Python, a new video", "Python, the same video"
        for video in videos:
            first, second = (machine.seconds(partial(answerer.ask, video, _QUESTION, _OPTIONS)) for _ in range(2))
            yield (
                video.stem,
                f"{run_command('ask', video, *words, *shared).seconds:.1f}",
                f"{first:.1f}",
                f"{second:.2f}",
            )


def compare_with_extraction(machine: Machine) -> Iterator[Row]:
    """Whole commands on a folder of videos, with six questions about each."""
    video = generated_video(machine.folder, 360, "h264", 10)
    shared = ["--weights", machine.weights, "--device", machine.device.type]
    yield "Videos", "`extract`, s", "`ask`, s", "`review`, s"
    for count in (2, 24):
        with TemporaryDirectory(dir=machine.folder) as name:
            data = Path(name)
            (data / "videos").mkdir()
            for number in range(count):
                (data / f"videos/{number}.mp4").hardlink_to(video)
            questions = write_questions(data / "test.jsonl", 6 * count, count)
            places = ["--data", data, "--cache", data / "cache", *shared]
            usages = [
                run_command("extract", *places),
                run_command("ask", data / "videos", "--questions", questions, "--out", data / "answers.csv", *shared),
                run_command("review", *places, "--untrained", "--out", data / "review"),
            ]
            yield str(count), *(f"{usage.seconds:.1f}" for usage in usages)
