"""Which question is put to which video, for `ask`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from qtgvqa.features.errors import VideoError
from qtgvqa.features.folders import without_video_suffix
from qtgvqa.features.sampling import Segment
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import Question, split_segment
from qtgvqa.pipeline.datasets.sheets.columns import MAX_OPTIONS, single_spaced
from qtgvqa.pipeline.datasets.sheets.table import MAX_CELL_CHARACTERS
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED
from qtgvqa.pipeline.datasets.videos import VideoFolder, all_videos, is_picture_folder

MAX_ANSWERS = 2_000_000


class Pairing(NamedTuple):
    path: Path
    segment: Segment | None
    question: int  # its position


def typed_question(question: str, options: Sequence[str]) -> Question:
    """One that was typed in, about no video in particular."""
    if isinstance(options, str | Mapping) or not all(isinstance(text, str) for text in (question, *options)):
        raise InputError("give the question as a string, and the options as a list of strings")
    text, *tidied = map(single_spaced, (question, *options))
    if not text or not 2 <= len(set(tidied) - {""}) <= len(tidied) <= MAX_OPTIONS:
        raise InputError(f"give a question, and from 2 to {MAX_OPTIONS} different options that are not blank")
    if max(map(len, (text, *tidied))) > MAX_CELL_CHARACTERS:
        raise InputError(f"the question or an option is longer than {MAX_CELL_CHARACTERS:,} characters")
    return Question("1", "", text, UNTYPED, tuple(tidied), None, twins_are_one=True)


def checked_segment(seconds: tuple[float, float] | None) -> Segment | None:
    if seconds and not 0 <= seconds[0] < seconds[1]:
        raise InputError("a segment is in seconds from 0, with its start before its end")
    return Segment(*seconds) if seconds else None


def is_one_video(path: Path) -> bool:
    return not path.is_dir() or is_picture_folder(path)


def pair(paths: Sequence[Path], questions: Sequence[Question]) -> tuple[list[Pairing], dict[str, str]]:
    """The pairs in the order of their answers, and the videos that were not found, each with the cause."""
    paths = list(dict.fromkeys(paths))
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file or folder")
    if any(question.video for question in questions):
        return _with_named_videos(paths, questions)
    videos = list(dict.fromkeys(video for path in paths for video in _videos_at(path)))
    if len(videos) * len(questions) > MAX_ANSWERS:
        raise InputError(
            f"{len(questions):,} questions about each of {len(videos):,} videos exceed the limit of {MAX_ANSWERS:,} "
            "answers. If each question is about one video, name that column with --column video=NAME."
        )
    return [Pairing(video, None, at) for video in videos for at in range(len(questions))], {}


def _videos_at(path: Path) -> list[Path]:
    return [path] if is_one_video(path) else [path / name for name in all_videos(path)]


def _with_named_videos(paths: Sequence[Path], questions: Sequence[Question]) -> tuple[list[Pairing], dict[str, str]]:
    folders = [VideoFolder(path) for path in paths if not is_one_video(path)]
    given: dict[str, list[Path]] = {}  # by each name that a question may call it
    for video in filter(is_one_video, paths):
        parts = video.absolute().parts
        endings = {"/".join(parts[start:]) for start in range(1, len(parts))}
        for name in {*endings, *map(without_video_suffix, endings)}:
            given.setdefault(name, []).append(video)

    files, failures = {}, {}
    for name in dict.fromkeys(question.source for question in questions):
        try:
            candidates = [*given.get(name, []), *(folder.file_of(name) for folder in folders)]
            found = list({path.resolve(): path for path in candidates if path.exists()}.values())
            if len(found) > 1:
                raise VideoError(f"it could be {found[0]} or {found[1]}")
            if found:
                files[name] = found[0]
            elif folders:
                raise VideoError("no such file")
        except VideoError as error:
            failures[name] = str(error)
    if not files:
        raise InputError(f"no video that the questions name, such as {questions[0].source}, is found in {paths[0]}")
    pairs = [
        Pairing(files[q.source], split_segment(q.video)[1], at) for at, q in enumerate(questions) if q.source in files
    ]
    if not folders and len(pairs) + len(failures) < len(questions):
        say(f"Passing over {len(questions) - len(pairs):,} questions about other videos than those given.")
    return pairs, failures
