"""From a video's name in the annotations to its file, or to its folder of pictures."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from qtgvqa.features.errors import VideoError
from qtgvqa.features.folders import as_one_sequence, frame_names, is_video_name, own_frames, walk, without_video_suffix
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.question import split_segment


def is_picture_folder(path: Path) -> bool:
    """Whether the path is one video in the form of numbered pictures, and not a file or a folder of videos."""
    try:
        own_frames(path)
    except (OSError, VideoError):
        return False
    return True


class VideoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._video_stems_in = cache(_video_stems_in)

    def file_of(self, video: str) -> Path:
        """It may not exist. A name without an extension, as most data sets give, may be in any subfolder."""
        name = split_segment(video)[0]
        path = self.path / name
        if is_video_name(path.suffix):
            # Cameras write .MP4, and people type .mp4. In the rest of a name, case may tell two videos apart.
            spellings = (path, path.with_suffix(path.suffix.lower()), path.with_suffix(path.suffix.upper()))
            return next(filter(os.path.isfile, spellings), path)
        if path.is_file() or not self.path.is_dir():
            return path
        # Beside a.mp4, a folder a/ holds frames that were taken from it.
        if is_picture_folder(path) and path.name not in self._video_stems_in(path.parent):
            return path
        found = self._by_bare_name.get(name, [name])
        if len(found) > 1:
            raise VideoError(f"it could be {' or '.join(found[:5])}; keep one, or name its path in the annotations")
        return self.path / found[0]

    @cached_property
    def _by_bare_name(self) -> dict[str, list[str]]:
        contents = _contents(self.path)
        found: dict[str, list[str]] = defaultdict(list)
        for file in contents.video_files:
            bare = PurePosixPath(file).with_suffix("")
            for name in {bare.name, str(bare)}:
                found[name].append(file)
        whole_names = set(map(without_video_suffix, contents.video_files))
        for folder in contents.picture_folders:
            name = without_video_suffix(PurePosixPath(folder).name)
            if whole_names.isdisjoint((name, folder)):
                found[name].append(folder)
        return {name: sorted(paths) for name, paths in found.items()}


def all_videos(folder: Path) -> list[str]:
    """For a command that was given no names. It tells the user what it leaves out."""
    names, others = find_videos(folder)
    if not names and is_picture_folder(folder):
        raise InputError(f"{folder}: its pictures are one video, which needs a name. Give --videos the folder above.")
    if not names:
        raise InputError(f"{folder}: holds no video files, and no folders of numbered pictures")
    if others:
        say(
            f"Passing over {len(others):,} files without a video's extension or a place in a sequence:{listing(others)}"
        )
    return names


def find_videos(folder: Path) -> tuple[list[str], list[str]]:
    """The relative paths of the videos under a folder, and of the other files. Hidden ones are left out."""
    contents = _contents(folder)
    videos, others = contents.video_files.copy(), contents.other_files
    whole_names = set(map(without_video_suffix, contents.video_files))
    stems = {name.rpartition("/")[2] for name in whole_names}
    for name, frames in contents.picture_folders.items():
        if contents.video_files and (name in whole_names or _are_stills(frames, stems)):
            others += [f"{name}/{frame}" for frame in frames]
        else:
            videos.append(name)
    return sorted(videos), sorted(others)


def _are_stills(pictures: list[str], video_stems: set[str]) -> bool:
    """Among video files, a folder of thumbnails or of other odd pictures is likelier than a faulty sequence."""
    if all(without_video_suffix(name.rpartition(".")[0]) in video_stems for name in pictures):
        return True
    try:
        as_one_sequence(pictures)
    except VideoError:
        return True
    return False


@dataclass
class _Contents:
    """By relative path."""

    video_files: list[str] = field(default_factory=list)
    picture_folders: dict[str, list[str]] = field(default_factory=dict)  # each with the names of its frames
    other_files: list[str] = field(default_factory=list)


def _contents(folder: Path) -> _Contents:
    contents = _Contents()
    try:
        for here, files in walk(folder):
            place = here.relative_to(folder).as_posix()
            frames = frame_names(files)
            if frames and here != folder and is_picture_folder(here):
                contents.picture_folders[place] = frames
                files = list(set(files) - set(frames))
            for name in files:
                kind = contents.video_files if is_video_name(name) else contents.other_files
                kind.append(name if here == folder else f"{place}/{name}")
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return contents


def _video_stems_in(folder: Path) -> set[str]:
    return {path.stem for path in folder.iterdir() if is_video_name(path.name) and path.is_file()}
