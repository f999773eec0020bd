"""Tem-adapter's one HDF5 file of frame features, into a cache and out of one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.atomic import appearing_whole
from qtgvqa.cache.fingerprint import Fingerprint, describe_difference
from qtgvqa.cache.records import VideoRecord, features_digest
from qtgvqa.features.sampling import DEFAULT_SAMPLING
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.common.recipe import make_recipe
from qtgvqa.pipeline.datasets.sheets.columns import read_videos
from qtgvqa.pipeline.datasets.sheets.table import read_table, whole_number
from qtgvqa.pipeline.extraction.plan import Extraction

_FEATURES, _IDS, _FINGERPRINT = "appearance_features", "ids", "qtgvqa_fingerprint"
_ROWS_AT_ONCE = 64
_LOWEST_COSINE_OF_THE_SAME = 0.99  # precision and colour conversion leave about 0.997


def import_features(
    file: Path,
    cache: Path,
    annotations: Sequence[Path],
    *,
    backbone: str | None = None,
    weights: Path | None = None,
    resize: str | None = None,
    format: str | None = None,
    replace: bool = False,
) -> Extraction:
    """The options say how the file was made. `replace` lets it correct features that came from elsewhere."""
    names = _names_by_id(annotations)
    result = Extraction()
    with _opened(file) as (features, ids, stated):
        recipe = make_recipe(backbone, weights, features.shape[1], features.shape[2], resize or DEFAULT_SAMPLING.resize)
        if stated and (difference := describe_difference(stated, recipe.fingerprint)):
            raise InputError(f"{file} was made in another way than the options say: {difference}")
        if features.shape[-1] != recipe.backbone.width:
            raise InputError(
                f"{file}: its features are {features.shape[-1]} wide, and those of {recipe.backbone.name} "
                f"{recipe.backbone.width}. Name the model that made them with --backbone."
            )
        rows = _rows_by_name(file, features, ids, names)
        wanted = sorted(set(names.values()))  # in the order in which training reads them
        with (
            CacheWriter(cache, recipe.fingerprint, format) as writer,
            progress_bar("importing", len(wanted), "video") as bar,
        ):
            result.replaced_videos = _videos_to_replace(file, features, rows, writer.existing, replace)
            kept = writer.existing.videos.keys() - set(result.replaced_videos)
            for name in wanted:
                if name in kept:
                    result.cached_videos += 1
                else:
                    values = _read(file, features, rows[name]) if name in rows else None
                    _store(writer, name, file, values, result)
                bar.update()
    return result


def _videos_to_replace(
    file: Path, features: h5py.Dataset, rows: dict[str, int], cache: FeatureCache, may_replace_any: bool
) -> list[str]:
    """Those with other features in the cache. Unasked, a file replaces only what it brought there itself."""
    differing = []
    for name, digest in cache.contents(rows.keys() & cache.videos.keys()).items():
        values = _read(file, features, rows[name])
        if _flaw(values):
            continue
        if cache.videos[name].is_imported:
            is_same = features_digest(values.astype(np.float16)) == digest
        else:
            is_same = _differ_by_rounding(values, cache.frames(name))
        if not is_same:
            differing.append(name)
    own = {name for name, source in cache.sources.items() if source.place == str(file.resolve())}
    foreign = [name for name in differing if name not in own]
    if foreign and not may_replace_any:
        raise InputError(
            f"{cache.path} has other features than {file} for {len(foreign):,} videos:{listing(foreign)}\n"
            "Nothing was imported. If this file corrects them, add --replace. If these are other videos under the "
            "same names, give them a cache of their own."
        )
    if differing:
        say(f"Replacing the features of {len(differing):,} videos:{listing(differing)}")
    return differing


def _differ_by_rounding(first: NDArray, second: NDArray) -> bool:
    first = first.astype(np.float32)
    cosines = (first * second).sum(-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)
    return bool(cosines.mean() >= _LOWEST_COSINE_OF_THE_SAME)


def _store(writer: CacheWriter, name: str, file: Path, values: NDArray | None, result: Extraction) -> None:
    flaw = "is missing" if values is None else _flaw(values)
    if values is None or flaw:
        cause = f"its entry in {file} {flaw}"
        if name not in writer.existing.failures:
            writer.retire_video(name, cause)
        result.failures[name] = cause
        return
    rounded = values.astype(np.float16)
    writer.add_source(name, file.resolve())
    record = VideoRecord(name, 0, 0, "imported", features_digest(rounded), "")
    writer.add_video(record, rounded, _frame_identities(values))
    result.new_videos += 1


def export_features(cache: Path, out: Path, annotations: Sequence[Path], *, skip_missing: bool = False) -> int:
    """Returns the number of videos written. One that the cache lacks is never written as zeros."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file.")
    names = _names_by_id(annotations)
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


def _names_by_id(annotations: Sequence[Path]) -> dict[int, str]:
    """The file knows a video by SUTD-TrafficQA's vid_id, and a cache by its name."""
    names: dict[int, tuple[str, str]] = {}
    for path in annotations:
        table = read_table(path, ("vid_id", "vid_filename"))
        for (place, row), name in zip(table.rows, read_videos(table, "vid_filename"), strict=True):
            key = whole_number(row["vid_id"])
            if key is None:
                say(f"{path}: {place}: passing over {name}, whose vid_id {row['vid_id']!r} is not a whole number.")
                continue
            first_name, first_place = names.setdefault(key, (name, f"{path}, {place}"))
            if first_name != name:
                table.problems.append(f"{place}: vid_id {key} is {name} here, but {first_name} in {first_place}")
        table.raise_problems()
    if not names:
        raise InputError("give annotation files that have questions: they tell which video each id stands for")
    return {key: name for key, (name, _) in names.items()}


@contextmanager
def _opened(path: Path) -> Iterator[tuple[h5py.Dataset, list[int], Fingerprint]]:
    """The features, their ids, and the fingerprint if `export` wrote the file."""
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(f"{path}: cannot be opened as HDF5 ({error})") from error
    with file:
        features, ids = file.get(_FEATURES), file.get(_IDS)
        if not (isinstance(features, h5py.Dataset) and isinstance(ids, h5py.Dataset)):
            raise InputError(f"{path}: needs the datasets {_FEATURES} and {_IDS}, but has {', '.join(file) or 'none'}")
        if (
            features.ndim != 4
            or features.dtype.kind != "f"
            or ids.shape != features.shape[:1]
            or ids.dtype.kind not in "iu"
        ):
            raise InputError(
                f"{path}: needs floats [videos, clips, frames, width] and an integer id for each video, "
                f"but has {features.dtype} {list(features.shape)} and {ids.dtype} {list(ids.shape)}"
            )
        yield features, ids[:].tolist(), json.loads(file.attrs.get(_FINGERPRINT, "{}"))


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


def _flaw(values: NDArray) -> str | None:
    lengths = np.linalg.norm(values.astype(np.float32), axis=-1)
    if not lengths.any():
        return "is all zeros, which stands for a video that could not be read"
    if not lengths.all():
        return "has frames that are all zeros"
    if not (np.abs(values) <= np.finfo(np.float16).max).all():
        return "has values that are not finite, or too large"
    return "is scaled to length 1, unlike CLIP's own output" if np.allclose(lengths, 1, atol=0.01) else None


def _frame_identities(values: NDArray) -> NDArray[np.int64]:
    """[clips, frames a clip]. The frame numbers are lost, but overlapping clips still show by their equal rows."""
    seen: dict[bytes, int] = {}
    return np.array([[seen.setdefault(frame.tobytes(), len(seen)) for frame in clip] for clip in values])
