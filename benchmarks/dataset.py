"""Generated questions of SUTD-TrafficQA's shape, with random features. Hardly any two share a statement."""

import json
from pathlib import Path
from random import Random

import numpy as np

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.records import TextRecord, VideoRecord
from qtgvqa.features.digests import source_sha256, source_stamp
from qtgvqa.features.sampling import sample_indices
from qtgvqa.pipeline.common.recipe import make_recipe
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, needed_sentences
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.demo.questions import SUTD_TRAINING_COUNTS

_HEADER = "record_id vid_id vid_filename q_body q_type option0 option1 option2 option3 answer".split()
_OPENINGS = ("What could possibly cause", "Why did the driver stop near", "What is the condition of", "How fast is")
_ADJECTIVES = "old new wet dry red blue white black large small parked broken distant nearby second third".split()
_NOUNS = "car bus van truck taxi tram bike lane road bridge tunnel sign light crossing barrier junction".split()


def random_question(rng: Random) -> tuple[str, list[str]]:
    def thing() -> str:
        return f"the {rng.choice(_ADJECTIVES)} {rng.choice(_NOUNS)}"

    options = [f"{adjective} {rng.choice(_NOUNS)}" for adjective in rng.sample(_ADJECTIVES, 4)]
    return f"{rng.choice(_OPENINGS)} {thing()} behind {thing()}?", options


def write_questions(path: Path, count: int, videos: int) -> Path:
    rng = Random(path.name)
    types = rng.choices(list(SUTD_TRAINING_COUNTS), list(SUTD_TRAINING_COUNTS.values()), k=count)
    with path.open("w") as file:
        print(json.dumps(_HEADER), file=file)
        for index, kind in enumerate(types):
            text, options = random_question(rng)
            video = index % videos
            print(json.dumps([index, video, f"{video}.mp4", text, kind, *options, rng.randrange(4)]), file=file)
    return path


def generated_dataset(folder: Path, videos: int, splits: dict[str, tuple[int, int]]) -> Path:
    """videos/, cache/ and, for each split, a file with so many questions about so many videos."""
    if (folder / "complete").exists():
        return folder
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    files = [write_questions(folder / f"{name}.jsonl", *size) for name, size in splits.items()]
    features = np.random.default_rng(0).normal(size=(64, 8, 16, 512)).astype(np.float16)
    sentence_features = features.reshape(-1, 512)
    with CacheWriter(folder / "cache", make_recipe().fingerprint) as writer:
        for index in range(videos):
            path = folder / f"videos/{index}.mp4"
            path.write_text(str(index))  # a finished extraction does not look inside
            record = VideoRecord(path.name, 300, 0, "float32", source_stamp(path), source_sha256(path))
            writer.add_video(record, features[index % len(features)], sample_indices(300))
        questions = [question for file in files for question in read_annotations(file).questions]
        for index, text in enumerate(needed_sentences(questions, OPTION_WORDINGS)):
            writer.add_text(TextRecord(text, False, "float32"), sentence_features[index % len(sentence_features)])
    (folder / "complete").touch()
    return folder


def sutd_sized_dataset(parent: Path, times: float) -> Path:
    """Also has few.jsonl, to train a run quickly."""
    videos, training, test, test_videos = (round(times * count) for count in (10_080, 56_460, 6_075, 4_111))
    splits = {"train": (training, videos), "test": (test, test_videos), "few": (600, 100)}
    return generated_dataset(parent / f"sutd-x{times}", videos, splits)
