"""Readers for the files in which other tools keep features. None of them unpickles anything but tensors."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from qtgvqa.features.folders import walk
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.extraction.feature_arrays import Entry, FlawError
from qtgvqa.pipeline.extraction.feature_names import Keyed, is_named_after_one_of

_NUMPY, _TORCH = (".npy", ".npz"), (".pt", ".pth")


def is_array_file(name: str) -> bool:
    return name.lower().endswith(_NUMPY + _TORCH)


def folder_entries(folder: Path, key: str | None) -> Keyed:
    """A file for each video."""
    entries = []
    for here, files in walk(folder):
        for name in filter(is_array_file, files):
            path = here / name
            entries.append((path.relative_to(folder).with_suffix("").as_posix(), _file_entry(path, key)))
    if not entries:
        raise InputError(f"{folder}: holds no .npy, .npz or .pt files")
    return entries


@contextmanager
def archive_entries(path: Path, key: str | None, videos: Collection[str]) -> Iterator[Keyed]:
    """A .npz or .pt file with a key for each video, unless it is one video's own file."""
    if path.suffix.lower() == ".npy" or is_named_after_one_of(path.stem, videos):
        yield [(path.stem, _file_entry(path, key))]
        return
    try:
        with _arrays_in(path) as arrays:
            yield [(name, Entry(f"{path} ({name})", partial(_take, arrays, name))) for name in arrays]
    except FlawError as flaw:
        raise InputError(f"{path} {flaw}") from flaw


def open_hdf5(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(f"{path}: is no .npy, .npz or .pt file, and cannot be opened as HDF5 ({error})") from error


def hdf5_entries(path: Path, file: h5py.File) -> Keyed:
    """A dataset for each video, in groups or not."""
    names = []

    def note(name: bytes, info: h5py.h5o.ObjInfo) -> None:
        if info.type == h5py.h5o.TYPE_DATASET:
            names.append(name.decode(errors="replace"))

    h5py.h5o.visit(file.id, note, info=True)  # `visititems` would open each one
    return [(name, Entry(f"{path} ({name})", partial(_take, file, name))) for name in names]


def _file_entry(path: Path, key: str | None) -> Entry:
    # In v1/features.npz, the key `features` has chosen the file.
    return Entry(str(path), partial(_one_array, path, None if key == path.stem else key))


def _one_array(path: Path, key: str | None) -> NDArray:
    with _arrays_in(path) as arrays:
        names = list(arrays)
        if names == [""]:
            return arrays[""]
        if key in names:
            return _take(arrays, key)
        if key or not names:
            raise FlawError(f"has no array{f' {key!r}' if key else ''}; it has {', '.join(names[:10]) or 'none'}")
        if len(names) > 1:
            raise FlawError(f"has several arrays: {', '.join(names[:10])}. Choose one with --key")
        return _take(arrays, names[0])


@contextmanager
def _arrays_in(path: Path) -> Iterator[Mapping[str, NDArray]]:
    """By key. A file that is a single array has it under ""."""
    if not path.is_file():  # opening a pipe would wait for a writer
        raise FlawError("is not a regular file, or is a link to none")
    with _explained():
        content = _load_tensors(path) if path.suffix.lower() in _TORCH else np.load(path, allow_pickle=False)
    if isinstance(content, np.lib.npyio.NpzFile):
        with content:
            yield content
    else:
        yield content if isinstance(content, dict) else {"": content}


def _load_tensors(path: Path) -> dict[str, NDArray]:
    import torch  # late, since it takes longer than most imports of arrays

    content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, torch.Tensor):
        content = {"": content}
    if not isinstance(content, dict):
        raise FlawError(f"holds a {type(content).__name__}, not a tensor or a dict of tensors")
    tensors = {str(name): value for name, value in content.items() if isinstance(value, torch.Tensor)}
    # NumPy has no bfloat16.
    return {name: (t.float() if t.dtype == torch.bfloat16 else t).numpy(force=True) for name, t in tensors.items()}


def _take(arrays: Mapping[str, NDArray], name: str) -> NDArray:
    with _explained():
        return np.asarray(arrays[name])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FlawError:
        raise
    except Exception as error:  # each library has several kinds for a damaged file
        if "allow_pickle" in str(error) or "weights_only" in str(error):  # and would advise turning its guard off
            raise FlawError("is damaged, or holds Python objects, which are never loaded. Save plain arrays") from error
        raise FlawError(f"cannot be read ({error or type(error).__name__})") from error
