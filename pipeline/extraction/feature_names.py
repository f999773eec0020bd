"""Which of another tool's arrays belongs to which video of the questions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from qtgvqa.features.folders import without_video_suffix
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.extraction.feature_arrays import Entry, FlawError

Keyed = list[tuple[str, Entry]]  # a.npy and a.pt give one key twice


def whole_videos(files: Sequence[Annotations]) -> list[str]:
    """The names that the questions give, in the order in which training reads them."""
    for file in files:
        for question in file.questions:
            if question.video != question.source:
                raise InputError(
                    f"{file.path}: {question.place}: asks about a segment of {question.source}, but a file of features "
                    "has no clock. Give each segment an array and a video name of its own, with no start or end."
                )
    return sorted({question.video for file in files for question in file.questions})


def is_named_after_one_of(key: str, videos: Collection[str]) -> bool:
    return any(_tails(video)[-1] == without_video_suffix(key) for video in videos)


def by_video(source: Path, keyed: Keyed, videos: Sequence[str], key: str | None) -> dict[str, Entry]:
    """Where a match is in doubt, the entry says so when it is read. `key` takes VIDEO/KEY for VIDEO."""
    keys = [name.removesuffix(f"/{key}") if key else name for name, _ in keyed]
    whole, partial_matches = _matches(keys, videos)
    if not (whole or partial_matches):
        raise InputError(
            f"{source}: none of its arrays is named after a video of the questions, such as {videos[0]}. It has:"
            f"{listing(sorted(keys), 5)}\nIf each video has a folder or a group of arrays, choose one with --key."
        )
    matches = whole | partial_matches
    claims: dict[int, list[str]] = defaultdict(list)
    for video, found in matches.items():
        for index in found:
            claims[index].append(video)
    if unnamed := len(keys) - len(claims):
        say(f"Passing over {unnamed:,} arrays of {source} that the annotations do not name.")

    entries = {}
    for video, (index, *others) in matches.items():
        entry = keyed[index][1]
        # A whole path goes before a part of one.
        rivals = [rival for rival in claims[index] if rival != video and (rival in whole or video not in whole)]
        if others:
            doubt = f"could also be {keyed[others[0]][1].place}. Keep one, or name its path in the annotations"
            entry = Entry(entry.place, partial(_refuse, doubt))
        elif rivals:
            entry = Entry(
                entry.place, partial(_refuse, f"could also be that of {rivals[0]}. Name it by its whole path")
            )
        entries[video] = entry
    return entries


def _matches(keys: Sequence[str], videos: Sequence[str]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """The positions of the keys with a video's whole path; for other videos, of those where one path ends the other."""
    by_path: dict[str, list[int]] = defaultdict(list)
    by_tail: dict[str, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        path, *tails = _tails(key)
        by_path[path].append(index)
        for tail in tails:
            by_tail[tail].append(index)

    whole, partial_matches = {}, {}
    for video in videos:
        path, *tails = _tails(video)
        deeper = by_tail.get(path, [])
        shallower = [index for tail in tails for index in by_path.get(tail, [])]
        if found := [index for index in by_path.get(path, []) if _extensions_agree(keys[index], video)]:
            whole[video] = found
        elif found := [index for index in deeper + shallower if _extensions_agree(keys[index], video)]:
            partial_matches[video] = found
    return whole, partial_matches


def _tails(name: str) -> list[str]:
    """a/b/c.mp4 gives a/b/c, b/c and c."""
    parts = without_video_suffix(name).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _extensions_agree(*names: str) -> bool:
    extensions = {name.removeprefix(without_video_suffix(name)).lower() for name in names}
    return len(extensions - {""}) < 2


def _refuse(cause: str) -> NoReturn:
    raise FlawError(cause)
