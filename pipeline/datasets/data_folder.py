"""Finds the videos and the annotation files in a data folder."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.sheets.companions import tasks_in

_OWNER_FILE = "data-folder.txt"
_VIDEO_FOLDERS = ("videos", "compressed_videos", "raw_videos")
_PUBLISHED_VIDEO_FOLDERS = ("NExTVideo", "Charades_v1_480", "gifs")
# These have an order of preference. Among the other names there is none, so two of them are refused.
_RANKED_FILES = (
    "{}.jsonl",
    "annotations/R2_{}.jsonl",
    "annotations/R3_{}.jsonl",
    "R2_{}.jsonl",
    "R3_{}.jsonl",
)
_OTHER_FILES = (
    "{split}.csv",
    "{split}.tsv",
    "{split}.json",
    "STAR_{split}.json",
    "{Split}_action_question.csv",
    "{Split}_transition_question.csv",
)
_ANNOTATION_FOLDERS = (".", "annotations", "dataset", "dataset/nextqa", "datasets/nextqa", "datasets/IntentQA")
# The rest are looked for in any letter case, and give way to the names above.
_LAST_FILES = ("{}.parquet", "{}.xlsx", "annotations/{}.parquet", "annotations/{}.xlsx")
_BENCHMARK_FILES = (
    "{}-?????-of-?????*.parquet",  # Hugging Face's shards
    "*/{}-?????-of-?????*.parquet",
    "mc_question_{}.json",  # Perception Test
    "all_{}.json",
)
_BENCHMARK_SPLITS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}
_TEMPCOMPASS_FILES = ("questions/multi-choice.json", "questions/caption_matching.json", "questions/yes_no.json")
_TASK_FOLDERS = ("json", "MLVU/json")  # MVBench's and MLVU's
_SHARD_NUMBER = re.compile(r"-\d{5}(-of-\d{5}).*")
_SINGLE_FILES = tuple(f"questions.{suffix}" for suffix in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx"))


@dataclass(frozen=True)
class DataFolder:
    """Either videos/ with a train and a test file or one file of questions, or a published data set as unpacked."""

    path: Path

    @property
    def cache(self) -> Path:
        """Named after the folder, so two folders of one name would share it, and swap videos of one name."""
        cache = Path("data/cache", self.path.resolve().name)
        if (cache / _OWNER_FILE).is_file():
            owner = Path(os.fsdecode((cache / _OWNER_FILE).read_bytes()))
            if owner.is_dir() and not owner.samefile(self.path):
                raise InputError(
                    f"{cache} is the cache of {owner}, not of {self.path}. "
                    "Name the cache and the run with --cache and --run (make: CACHE=DIR RUN=DIR)."
                )
        return cache

    def claim_cache(self) -> Path:
        cache = self.cache
        cache.mkdir(parents=True, exist_ok=True)
        claim = cache / _OWNER_FILE
        owner = bytes(self.path.resolve())
        if not (claim.is_file() and claim.read_bytes() == owner):
            write_atomically(claim, owner)
        return cache

    @property
    def run(self) -> Path:
        return Path("runs", self.path.resolve().name)

    @property
    def videos(self) -> Path:
        ranked = [self.path / name for name in _VIDEO_FOLDERS]
        published = [self.path / name for name in _PUBLISHED_VIDEO_FOLDERS]
        found = self._choose(
            [*filter(Path.is_dir, ranked)], [*filter(Path.is_dir, published)], "the videos", "--videos"
        )
        if found:
            return found
        names = _VIDEO_FOLDERS + _PUBLISHED_VIDEO_FOLDERS
        others = self._in_any_case([self.path / folder / name for folder in _ANNOTATION_FOLDERS for name in names])
        found = self._choose([], [*filter(Path.is_dir, others)], "the videos", "--videos")
        return found or next(filter(Path.is_dir, self._benchmark_videos()), ranked[0])

    def _benchmark_videos(self) -> list[Path]:
        names = ["data"] if (self.path / "videomme").is_dir() else ["video", "MLVU/video"]
        return [self.path / name for name in names]

    def find(self, split: str) -> Path | None:
        """A single file of questions is both the training and the test file."""
        own = self._own_file(split)
        if split not in ("train", "test"):
            return own
        singles = [*filter(Path.is_file, self._in_any_case([self.path / name for name in _SINGLE_FILES]))]
        if not singles:
            return own
        # It may hold the rows of a separate file too, so it never fills in for the other split.
        if separate := own or self._own_file("test" if split == "train" else "train"):
            say(f"Passing over {' and '.join(map(str, singles))}, because there is {separate}.")
            return own
        return self._choose([], singles, "the questions", _option(split))

    def _own_file(self, split: str) -> Path | None:
        ranked = [self.path / pattern.format(split) for pattern in _RANKED_FILES]
        others = [
            self.path / folder / pattern.format(split=split, Split=split.title())
            for folder in _ANNOTATION_FOLDERS
            for pattern in _OTHER_FILES
        ]
        if not any(map(Path.is_file, ranked + others)):
            ranked, others = [], self._in_any_case(ranked + others)
        role = f"the {split} questions"
        option = _option(split)
        found = self._choose([*filter(Path.is_file, ranked)], [*filter(Path.is_file, others)], role, option)
        return self._choose([found] if found else [], self._last_files(split), role, option)

    def _last_files(self, split: str) -> list[Path]:
        names = [pattern.format(split) for pattern in _LAST_FILES]
        names += [pattern.format(word) for word in _BENCHMARK_SPLITS.get(split, ()) for pattern in _BENCHMARK_FILES]
        folders = []
        if split == "test":
            names += _TEMPCOMPASS_FILES
            folders = [self.path / name for name in _TASK_FOLDERS if tasks_in(self.path / name)]
        files = filter(Path.is_file, self._in_any_case([self.path / name for name in names]))
        first_shards: dict[tuple[Path, str], Path] = {}  # the reader finds the others
        for file in files:
            first_shards.setdefault((file.parent, _SHARD_NUMBER.sub(r"\1", file.name)), file)
        return [*first_shards.values(), *folders]

    def _in_any_case(self, paths: Sequence[Path]) -> list[Path]:
        """What exists under these names in any letter case, as with IntentQA's Videos/."""
        patterns = (re.sub("[A-Za-z]", _either_case, path.relative_to(self.path).as_posix()) for path in paths)
        return sorted({found for pattern in patterns for found in self.path.glob(pattern)})

    def _choose(self, ranked: Sequence[Path], others: Sequence[Path], role: str, option: str) -> Path | None:
        if ranked and others:
            say(f"Taking {role} from {ranked[0]}, not from {' or '.join(map(str, others))}.")
        elif len(others) > 1:
            names = listing([str(path.relative_to(self.path)) for path in others])
            raise InputError(f"{self.path}: each of these could hold {role}:{names}\nName one with {option}.")
        return next(iter([*ranked, *others]), None)

    def annotations(self, split: str) -> Path:
        if file := self.find(split):
            return file
        raise InputError(
            f"{self.path}: has no {split}.jsonl, .csv, .tsv, .json, .parquet or .xlsx, nor a published data set's "
            f"{split} file. One questions.csv may stand in place of both the train and the test file. "
            f"Name the file with {_option(split)}."
        )

    def all_annotations(self, overrides: Mapping[str, Path]) -> list[Path]:
        found = (overrides.get(split) or self.find(split) for split in ("train", "val", "test"))
        files = list(dict.fromkeys(file for file in found if file))
        return files or [self.find("all") or self.annotations("train")]


def _either_case(letter: re.Match[str]) -> str:
    return f"[{letter[0].lower()}{letter[0].upper()}]"


def _option(split: str) -> str:
    if split == "all":
        return "--annotations"
    return f"--{split} or --annotations, whichever the command has (make: {split.upper()}=FILE)"
