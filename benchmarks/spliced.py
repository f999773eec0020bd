"""Questions that need more than the mean frame, about videos spliced from the demo's features.

python -m benchmarks.spliced data/cache/demo-large data/spliced
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click
import numpy as np

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.records import VideoRecord
from qtgvqa.pipeline.demo.scene import SURROUNDINGS, WEATHERS, Scene, draw_scene
from qtgvqa.pipeline.extract import extract

_SCENES = {"train": range(600), "val": range(600, 800)}  # the training videos of the large demo


def _questions(scenes: list[Scene], rng: Random) -> Iterator[tuple[str, str, tuple[str, ...], str]]:
    """Type, question, options and answer."""
    places, place = [scene.surroundings for scene in scenes], rng.choice(SURROUNDINGS)
    yield "whether", f"Is there a {place} scene in the video?", ("Yes", "No"), "Yes" if place in places else "No"
    scene = rng.choice(scenes)
    yield "where", f"What is the weather like in the {scene.surroundings} scene?", WEATHERS, scene.weather
    at = rng.randrange(len(scenes) - 1)
    yield "next", f"Which scene comes after the {places[at]} scene?", SURROUNDINGS, places[at + 1]
    end, at = rng.choice([("start", 0), ("end", -1)])
    yield "ends", f"What is shown at the {end} of the video?", SURROUNDINGS, places[at]


@click.command()
@click.argument("demo_cache", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(demo_cache: Path, out: Path) -> None:
    """Writes train.csv, val.csv and cache/. The two splits share no scene."""
    source, rng = FeatureCache(demo_cache), Random(0)
    with CacheWriter(out / "cache", source.fingerprint) as writer:
        for split, numbers in _SCENES.items():
            scenes = {number: draw_scene(Random(number)) for number in numbers}
            rows = [("video", "type", "question", "options", "answer_text")]
            for name in map("splice-{}".format, numbers):
                places = rng.sample(SURROUNDINGS, rng.choice([2, 3]))
                chosen = [rng.choice([n for n in numbers if scenes[n].surroundings == place]) for place in places]
                parts = source.stacked_frames([f"scene_{number:04}.mp4" for number in chosen])  # [scenes, 8, 16, 512]
                scene_of_clip = np.searchsorted(sorted(rng.sample(range(1, 8), len(chosen) - 1)), range(8), "right")
                record = VideoRecord(name, 0, 0, "imported", "", "")
                writer.add_video(record, parts[scene_of_clip, range(8)], np.arange(128).reshape(8, 16))
                for kind, text, options, answer in _questions([scenes[number] for number in chosen], rng):
                    rows.append((name, kind, text, "|".join(options), answer))
            with (out / f"{split}.csv").open("w") as file:
                csv.writer(file).writerows(rows)
    extract(out, out / "cache", [out / f"{split}.csv" for split in _SCENES])


if __name__ == "__main__":
    main()
