"""A shard as an HDF5 file: the header in attributes, each column and array a dataset."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache.formats import Columns, Header

_MAX_BYTES_READ_PAST = 1 << 17


def encode(header: Header, columns: Columns, arrays: Mapping[str, NDArray]) -> bytes:
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(header)
        for name, values in columns.items():
            if isinstance(values[0], str):
                encoded = [value.encode(errors="surrogateescape") for value in values]
                file.create_dataset(name, data=encoded, dtype=h5py.string_dtype())
            else:
                file[name] = values
        file.update(arrays)
    return image.getvalue()


@contextmanager
def open_file(path: Path) -> Iterator["_File"]:
    with h5py.File(path, "r", locking=False) as file:
        yield _File(file)


class _File:
    def __init__(self, file: h5py.File) -> None:
        self._file = file

    @property
    def header(self) -> Header:
        return self._file.attrs

    def columns(self, names: Sequence[str]) -> Columns:
        return {name: _as_list(self._file[name]) for name in names}

    def rows(self, name: str, rows: NDArray) -> NDArray:
        array = self._file[name]
        # A slice for each run of near rows is quicker than HDF5's selection of scattered ones.
        gaps = np.diff(rows) * (array.nbytes // len(array))
        runs = np.split(rows, np.flatnonzero(gaps > _MAX_BYTES_READ_PAST) + 1)
        return np.concatenate([array[run[0] : run[-1] + 1][run - run[0]] for run in runs])


def _as_list(dataset: h5py.Dataset) -> list:
    is_text = h5py.check_string_dtype(dataset.dtype)
    return (dataset.asstr(errors="surrogateescape") if is_text else dataset)[:].tolist()
