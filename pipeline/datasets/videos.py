"""From a video's name in the annotations to its file."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import split_segment

_VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .apng .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogg .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m".split()
)


class VideoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def file_of(self, video: str) -> Path:
        """It may not exist. A name without an extension, as most data sets give, may be in any subfolder."""
        name = split_segment(video)[0]
        path = self.path / name
        if path.suffix.lower() in _VIDEO_SUFFIXES:
            # Cameras write .MP4, and people type .mp4. In the rest of a name, case may tell two videos apart.
            spellings = (path, path.with_suffix(path.suffix.lower()), path.with_suffix(path.suffix.upper()))
            return next(filter(os.path.isfile, spellings), path)
        if path.is_file() or not self.path.is_dir():
            return path
        found = self._by_bare_name.get(name, [name])
        if len(found) > 1:
            raise VideoError(f"it could be {' or '.join(found[:5])}; keep one, or name its path in the annotations")
        return self.path / found[0]

    @cached_property
    def _by_bare_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for file in find_videos(self.path)[0]:
            bare = PurePosixPath(file).with_suffix("")
            for name in {bare.name, str(bare)}:
                files[name].append(file)
        return files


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
