"""Finds the videos and the annotation files in a data folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.errors import InputError

_OWNER_FILE = "data-folder.txt"
_VIDEO_FOLDERS = ("videos", "compressed_videos", "raw_videos")
_ANNOTATION_FILES = (
    "{}.jsonl",
    "annotations/R2_{}.jsonl",
    "annotations/R3_{}.jsonl",
    "R2_{}.jsonl",
    "R3_{}.jsonl",
)
_VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .apng .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogg .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m".split()
)


@dataclass(frozen=True)
class DataFolder:
    """Either videos/, train.jsonl and test.jsonl, or the SUTD-TrafficQA download as unpacked."""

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
        claim, owner = cache / _OWNER_FILE, bytes(self.path.resolve())
        if not (claim.is_file() and claim.read_bytes() == owner):
            write_atomically(claim, owner)
        return cache

    @property
    def run(self) -> Path:
        return Path("runs", self.path.resolve().name)

    @property
    def videos(self) -> Path:
        folders = (self.path / name for name in _VIDEO_FOLDERS)
        return next((folder for folder in folders if folder.is_dir()), self.path / _VIDEO_FOLDERS[0])

    def find(self, split: str) -> Path | None:
        files = (self.path / pattern.format(split) for pattern in _ANNOTATION_FILES)
        return next((file for file in files if file.is_file()), None)

    def annotations(self, split: str) -> Path:
        if file := self.find(split):
            return file
        raise InputError(
            f"{self.path}: has neither {split}.jsonl nor annotations/R2_{split}.jsonl. "
            f"Name the file with --annotations (make: {split.upper()}=FILE)."
        )

    def all_annotations(self, overrides: Mapping[str, Path]) -> list[Path]:
        files = [file for split in ("train", "val", "test") if (file := overrides.get(split) or self.find(split))]
        return files or [self.find("all") or self.annotations("train")]


def find_videos(folder: Path) -> tuple[list[str], list[str]]:
    """The relative paths of the videos under a folder, and of the other files. Hidden ones are left out."""
    videos: list[str] = []
    others: list[str] = []

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, subfolders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).resolve()
        subfolders[:] = [
            name for name in subfolders if not name.startswith(".") and not here.is_relative_to((here / name).resolve())
        ]
        for name in files:
            if not name.startswith("."):
                path = Path(parent, name).relative_to(folder)
                (videos if path.suffix.lower() in _VIDEO_SUFFIXES else others).append(path.as_posix())
    return sorted(videos), sorted(others)
