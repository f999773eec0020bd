"""What in a folder is a video: a file by its extension, or the folder's own pictures by their names."""

import os
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from qtgvqa.features.errors import VideoError

VIDEO_SUFFIXES = tuple(
    ".264 .265 .3g2 .3gp .apng .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogg .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m".split()
)

# A picture with a number in its name.
_FRAME = re.compile(r"(?!\.)\D*\d.*\.(avif|bmp|jp2|jpe?g|pgm|png|ppm|tiff?|webp)", re.IGNORECASE | re.DOTALL)
_DIGITS = re.compile(r"\d+")

# A date or a time of day is one number, although its seconds start again every minute.
_DATE_AND_TIME = r"(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d[-_T ]\d\d[-_:.]?\d\d[-_:.]?\d\d"
_TIME = r"\d\d[-:.]\d\d[-:.]\d\d"
_CLOCK = rf"(?:{_DATE_AND_TIME}|{_TIME})(?:[._-]\d{{3,}})?|\d{{4}}-\d\d-\d\d"
_NUMBER = re.compile(rf"(?P<clock>{_CLOCK})(?!\d)|\d+(?:\.\d+)?")


def is_video_name(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def without_video_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_video_name(name) else name


def frame_names(files: Iterable[str]) -> list[str]:
    """Those of a folder's files that may be frames, in no order."""
    return list(filter(_FRAME.fullmatch, files))


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """The folder and all below it, each with its files' names. Hidden ones and links back up are left out."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, subfolders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        subfolders[:] = [name for name in subfolders if not (name.startswith(".") or _leads_back(here / name))]
        yield here, [name for name in files if not name.startswith(".")]


def _leads_back(subfolder: Path) -> bool:
    return subfolder.is_symlink() and subfolder.parent.resolve().is_relative_to(subfolder.resolve())


def own_frames(folder: Path) -> list[str]:
    """The names of its numbered pictures, in no order. Raises VideoError if it has none, or they are mere covers."""
    tree = walk(folder)
    _, own_files = next(tree)
    frames = frame_names(own_files)
    if not frames:
        raise VideoError("it is a directory without numbered pictures, such as 1.jpg and 2.jpg")
    _refuse_video_files(folder, folder, own_files)
    for subfolder, files in tree:
        _refuse_video_files(folder, subfolder, files)
        has_cover = any(name.rpartition(".")[0] == subfolder.name for name in frames)
        if has_cover or len(frame_names(files)) > len(frames):
            raise VideoError(f"it is a directory whose frames lie further down, as in {subfolder.relative_to(folder)}")
    return frames


def _refuse_video_files(folder: Path, subfolder: Path, files: list[str]) -> None:
    if name := next(filter(is_video_name, files), None):
        raise VideoError(f"it is a directory that holds video files, such as {subfolder.relative_to(folder) / name}")


def in_natural_order(frames: Iterable[str]) -> list[str]:
    return sorted(frames, key=lambda name: (list(map(int, _DIGITS.findall(name))), name))


def as_one_sequence(frames: Iterable[str]) -> list[str]:
    """In natural order. Raises VideoError if that would join or interleave two sequences."""
    ordered = in_natural_order(frames)
    parsed = zip(ordered, map(_words_and_numbers, ordered), strict=True)
    for (name, (words, numbers)), (next_name, (next_words, next_numbers)) in pairwise(parsed):
        if words != next_words:
            cause = "differ in more than their numbers"
        elif numbers == next_numbers:
            cause = "have the same number"
        elif any(later < earlier for earlier, later in zip(numbers, next_numbers, strict=True)):
            cause = "follow each other, but one of their numbers goes back"
        else:
            continue
        raise VideoError(
            f"its pictures are not one sequence: {name} and {next_name} {cause}. "
            "Give each sequence a folder of its own, and count its pictures up with one number"
        )
    return ordered


def _words_and_numbers(name: str) -> tuple[str, list[Decimal]]:
    words = _NUMBER.sub("/", name).lower()
    return words, [_value(match) for match in _NUMBER.finditer(name)]


def _value(number: re.Match[str]) -> Decimal:
    if number["clock"]:
        return Decimal("0." + "".join(_DIGITS.findall(number[0])))  # its fields have fixed widths
    return Decimal(number[0])
