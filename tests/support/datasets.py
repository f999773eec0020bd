"""Annotation files, and caches of generated features that a small model learns in a second."""

import csv
import json
import zlib

import numpy as np

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.records import TextRecord, VideoRecord
from qtgvqa.features.sampling import sample_indices
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, needed_sentences
from qtgvqa.pipeline.datasets.reading import read_annotations

HEADER = [
    "record_id",
    "vid_filename",
    "q_body",
    "q_type",
    "option0",
    "option1",
    "option2",
    "option3",
    "answer",
]
WIDTH = 32
FINGERPRINT = {"model": "generated", "resize": "none"}
SMALL_MODEL = {
    "decoder_width": 16,
    "decoder_heads": 2,
    "temporal_heads": 2,
    "temporal_feedforward": 32,
    "batch_size": 24,
    "learning_rate": 0.01,
    "val_share": 0.2,
}
COLOURS = ["red", "green", "blue"]


def write_rows(path, rows, header=HEADER):
    path.write_text("".join(json.dumps(row) + "\n" for row in [header, *rows]))
    return path


def toy_rows(videos):
    """The colour is in the features; the coin is a guess, and so the harder type."""
    rows = []
    for video in videos:
        rng = np.random.default_rng(video)
        options = rng.permutation([*COLOURS, ""]).tolist()
        name = f"{video}.mp4"
        rows.append([2 * video, name, "What color is the car?", "colour", *options, options.index(COLOURS[video % 3])])
        rows.append([2 * video + 1, name, "Is it heads?", "coin", "", "Yes", "", "No", int(rng.choice([1, 3]))])
    return rows


def vector(key):
    return np.random.default_rng(zlib.crc32(key.encode())).normal(size=WIDTH)


def add_video(writer, name, features, frame_count=40):
    record = VideoRecord(name, frame_count, 0, "float32", "stamp", str(zlib.crc32(features.tobytes())))
    writer.add_video(record, features, sample_indices(frame_count))


def features(seed):
    return np.random.default_rng(seed).normal(size=(8, 16, 4)).astype(np.float16)


def store(path, seeds, fingerprint=FINGERPRINT, format_name=None):
    with CacheWriter(path, fingerprint, format_name) as writer:
        for name, seed in seeds.items():
            add_video(writer, name, features(seed))


def write_toy_cache(path, *annotation_files, fingerprint=FINGERPRINT):
    questions = [question for file in annotation_files for question in read_annotations(file).questions]
    with CacheWriter(path, fingerprint) as writer:
        for name in sorted({question.video for question in questions}):
            number = int(name.removesuffix(".mp4"))
            noise = np.random.default_rng(number).normal(size=(40, WIDTH))[sample_indices(40)]
            add_video(writer, name, vector(COLOURS[number % 3]) + 0.3 * noise)
    add_sentences(path, *annotation_files, fingerprint=fingerprint)
    return path


def add_sentences(path, *annotation_files, fingerprint=FINGERPRINT):
    questions = [question for file in annotation_files for question in read_annotations(file).questions]
    with CacheWriter(path, fingerprint) as writer:
        for text in needed_sentences(questions, OPTION_WORDINGS):
            writer.add_text(TextRecord(text, False, "float32"), vector(text))


def write_sheet(path, videos, group_of=lambda video: ""):
    """`toy_rows` as a user's own spreadsheet, with a column of groups."""
    rows = [
        [video, text, kind, *options, "ABCD"[answer], group_of(int(video.removesuffix(".mp4")))]
        for _, video, text, kind, *options, answer in toy_rows(videos)
    ]
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["video", "question", "type", *"ABCD", "answer", "group"], *rows])
    return path


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
