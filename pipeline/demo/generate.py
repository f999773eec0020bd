"""Writes the demo's videos and annotation files."""

import io
import json
from pathlib import Path
from random import Random

import av

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.console import progress_bar
from qtgvqa.pipeline.demo.questions import ask_about
from qtgvqa.pipeline.demo.render import HEIGHT, WIDTH, render_frames
from qtgvqa.pipeline.demo.scene import Scene, draw_scene

_HEADER = ["record_id", "vid_id", "vid_filename", "perspective", "q_body", "q_type"]
_HEADER += ["option0", "option1", "option2", "option3", "answer"]
_THIRD_PERSON = 3


def generate(folder: Path, training_videos: int, test_videos: int, frames: int) -> None:
    """The same data every time; videos that exist are kept."""
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    video_count = training_videos + test_videos
    record_id = 0
    with progress_bar("rendering", video_count, "video") as bar:
        for split, video_ids in (
            ("train", range(training_videos)),
            ("test", range(training_videos, video_count)),
        ):
            rows: list[list] = [_HEADER]
            for video_id in video_ids:
                rng = Random(video_id)
                name = f"scene_{video_id:04}.mp4"
                scene = draw_scene(rng)
                if not (folder / "videos" / name).exists():
                    write_atomically(folder / "videos" / name, _encode(scene, frames))
                for kind, text, options, answer in ask_about(scene, rng, is_test=split == "test"):
                    rows.append([record_id, video_id, name, _THIRD_PERSON, text, kind, *options, answer])
                    record_id += 1
                bar.update()
            write_atomically(folder / f"{split}.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())


def _encode(scene: Scene, frames: int) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        stream = output.add_stream("h264", rate=max(frames // 4, 1), options={"preset": "veryfast", "threads": "1"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for picture in render_frames(scene, frames):
            output.mux(stream.encode(av.VideoFrame.from_image(picture)))
        output.mux(stream.encode())
    return file.getvalue()
