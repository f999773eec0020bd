"""Tem-adapter's one HDF5 file of frame features, which knows a video by a number: its reader and its writer."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import appearing_whole
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.reading import read_all_annotations
from qtgvqa.pipeline.datasets.sheets.opening import read_table
from qtgvqa.pipeline.datasets.sheets.table import whole_number
from qtgvqa.pipeline.extraction.feature_arrays import Entry
from qtgvqa.pipeline.extraction.feature_names import whole_videos

_FEATURES, _IDS, _FINGERPRINT = "appearance_features", "ids", "qtgvqa_fingerprint"
_ROWS_AT_ONCE = 64


def is_one(file: h5py.File) -> bool:
    return _FEATURES in file


def stated_fingerprint(file: h5py.File) -> Fingerprint:
    """Empty unless `export` wrote the file."""
    return json.loads(file.attrs.get(_FINGERPRINT, "{}"))


def entries(path: Path, file: h5py.File, annotations: Sequence[Annotations]) -> dict[str, Entry]:
    """By the video's name."""
    features, ids = file.get(_FEATURES), file.get(_IDS)
    if not (isinstance(features, h5py.Dataset) and isinstance(ids, h5py.Dataset)):
        raise InputError(f"{path}: needs the datasets {_FEATURES} and {_IDS}, but has {', '.join(file)}")
    has_clips = features.ndim == 4 and features.dtype.kind == "f"
    has_ids = ids.shape == features.shape[:1] and ids.dtype.kind in "iu"
    if not (has_clips and has_ids):
        raise InputError(
            f"{path}: needs floats [videos, clips, frames, width] and an integer id for each video, "
            f"but has {features.dtype} {list(features.shape)} and {ids.dtype} {list(ids.shape)}"
        )
    rows = _rows_by_name(path, features, ids[:].tolist(), _names_by_id(annotations))
    return {name: Entry(str(path), partial(_read, path, features, row)) for name, row in rows.items()}


def export_features(
    cache: Path,
    out: Path,
    annotations: Sequence[Path],
    *,
    columns: NamedColumns | None = None,
    skip_missing: bool = False,
) -> int:
    """Returns the number of videos written. One that the cache lacks is never written as zeros."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file.")
    files = read_all_annotations(dict.fromkeys(annotations), columns)
    whole_videos(files)  # the file has no place for a segment
    names = _names_by_id(files)
    features = FeatureCache(cache)
    features.require_checked()
    present = {key: name for key, name in sorted(names.items()) if name in features.videos}
    if missing := sorted(name for key, name in names.items() if key not in present):
        message = f"{cache} lacks {len(missing):,} of the videos:{listing(missing)}"
        if not (skip_missing and present):
            raise InputError(
                f"{message}\nExtract them" + (", or leave them out with --skip-missing." if present else ".")
            )
        say(message)
    videos = list(present.values())
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        appearing_whole(out) as stream,
        h5py.File(stream, "w") as file,
        progress_bar("exporting", len(videos), "video") as bar,
    ):
        file.attrs[_FINGERPRINT] = json.dumps(features.fingerprint)
        file[_IDS] = np.array(list(present), np.int64)
        stored = file.create_dataset(_FEATURES, (len(videos), *features.frames(videos[0]).shape), np.float32)
        for start in range(0, len(videos), _ROWS_AT_ONCE):
            chunk = features.stacked_frames(videos[start : start + _ROWS_AT_ONCE])
            stored[start : start + len(chunk)] = chunk.astype(np.float32)
            bar.update(len(chunk))
    return len(videos)


def _names_by_id(annotations: Sequence[Annotations]) -> dict[int, str]:
    """The file knows a video by SUTD-TrafficQA's vid_id, and a cache by its name."""
    names: dict[int, tuple[str, str]] = {}
    for file in annotations:
        cells = _vid_ids(file.path)
        problems = []
        for question in file.questions:
            place, name = question.place, question.video
            key = whole_number(cells[place])
            if key is None:
                say(f"{file.path}: {place}: passing over {name}, whose vid_id {cells[place]!r} is not a whole number.")
                continue
            first_name, first_place = names.setdefault(key, (name, f"{file.path}, {place}"))
            if first_name != name:
                problems.append(f"{place}: vid_id {key} is {name} here, but {first_name} in {first_place}")
        if problems:
            raise InputError(f"{file.path}: a vid_id must stand for one video:{listing(problems)}")
    if not names:
        raise InputError("no question has a whole number as its vid_id, by which Tem-adapter's file knows a video")
    return {key: name for key, (name, _) in names.items()}


def _vid_ids(path: Path) -> dict[str, str]:
    """By the row's place. No question holds this column, so the sheet is read once more."""
    try:
        table = read_table(path, ("vid_id",))
    except InputError as error:
        raise InputError(f"{path}: needs a column vid_id, with each video's number in Tem-adapter's file") from error
    return dict(zip(table.places, table.column("vid_id"), strict=True))


def _rows_by_name(file: Path, features: h5py.Dataset, ids: list[int], names: dict[int, str]) -> dict[str, int]:
    """An extraction that was stopped leaves rows of zeros with the id 0, which must not hide the real video 0."""
    rows: dict[str, int] = {}
    for row, key in enumerate(ids):
        if key not in names:
            continue
        name = names[key]
        first = rows.setdefault(name, row)
        if first != row:
            earlier, later = _read(file, features, first), _read(file, features, row)
            if not earlier.any():
                rows[name] = row
            elif later.any() and not np.array_equal(earlier, later):
                raise InputError(f"{file}: rows {first} and {row} hold different features of {name}")
    if not rows:
        raise InputError(f"{file}: none of its ids is a vid_id of the annotations")
    if unnamed := len(set(ids) - names.keys()):
        say(f"Passing over {unnamed:,} ids of {file} that the annotations do not name.")
    return rows


def _read(file: Path, features: h5py.Dataset, row: int) -> NDArray:
    try:
        return features[row]
    except OSError as error:
        raise InputError(f"{file}: row {row} cannot be read ({error})") from error
