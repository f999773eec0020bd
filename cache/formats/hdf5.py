"""A shard as an HDF5 file: the header in attributes, each column and array a dataset."""

import io
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5p, h5s, h5t
from numpy.typing import NDArray

from qtgvqa.cache.formats import Columns, Header, Seal, Types

_MAX_BYTES_READ_PAST = 1 << 17
_DTYPES = {str: h5py.string_dtype(), int: np.dtype(np.int64), bool: np.dtype(bool)}
_HDF5_TYPES = {kind: h5t.py_create(dtype) for kind, dtype in _DTYPES.items()}
_WITHOUT_LOCKING = h5p.create(h5p.FILE_ACCESS)
_WITHOUT_LOCKING.set_file_locking(False, False)

# In the user block, which HDF5 leaves alone: a mark, the span of the features, and a checksum of all else.
_USER_BLOCK_BYTES = 512
_SEAL = struct.Struct("<8sQQI")
_SEAL_MARK = b"qtgvqa\0\1"


def encode(header: Header, columns: Columns, arrays: Mapping[str, NDArray]) -> bytes:
    image = io.BytesIO()
    with h5py.File(image, "w", userblock_size=_USER_BLOCK_BYTES) as file:
        file.attrs.update(header)
        for name, values in columns.items():
            if isinstance(values[0], str):
                encoded = [value.encode(errors="surrogateescape") for value in values]
                file.create_dataset(name, data=encoded, dtype=h5py.string_dtype())
            else:
                file[name] = values
        file.update(arrays)
        start = file["features"].id.get_offset() if "features" in arrays else _USER_BLOCK_BYTES
    end = start + (arrays["features"].nbytes if "features" in arrays else 0)
    _SEAL.pack_into(image.getbuffer(), 0, _SEAL_MARK, start, end, _checksum_around(image, start, end))
    return image.getvalue()


def seal_of(path: Path) -> Seal:
    """One wrong bit outside the arrays can hang or crash the HDF5 library. Version 0.1.0 wrote no seal."""
    with path.open("rb") as file:
        mark, start, end, checksum = _SEAL.unpack(file.read(_SEAL.size).ljust(_SEAL.size))
        is_in_file = _USER_BLOCK_BYTES <= start <= end <= path.stat().st_size
        if mark != _SEAL_MARK:
            return "absent"
        return "intact" if is_in_file and _checksum_around(file, start, end) == checksum else "broken"


def _checksum_around(file: BinaryIO, start: int, end: int) -> int:
    file.seek(_USER_BLOCK_BYTES)
    before = file.read(start - _USER_BLOCK_BYTES)
    file.seek(end)
    return zlib.crc32(file.read(), zlib.crc32(before))


@contextmanager
def open_file(path: Path) -> Iterator["_File"]:
    handle = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _WITHOUT_LOCKING)
    try:
        yield _File(handle)
    finally:
        handle.close()


class _File:
    """The index is read by h5py's low-level calls, which open a cache of many shards three times as quickly."""

    def __init__(self, handle: h5f.FileID) -> None:
        self._handle = handle

    def header(self, types: Types) -> Header:
        header = {}
        for name, kind in types.items():
            value = np.empty(1, _DTYPES[kind])
            h5a.open(self._handle, name.encode()).read(value.reshape(()), _HDF5_TYPES[kind])
            header[name] = _as_list(value)[0]
        return header

    def columns(self, types: Types) -> Columns:
        columns = {}
        for name, kind in types.items():
            dataset = h5d.open(self._handle, name.encode())
            values = np.empty(dataset.shape, _DTYPES[kind])
            dataset.read(h5s.ALL, h5s.ALL, values, _HDF5_TYPES[kind])
            columns[name] = _as_list(values)
        return columns

    def rows(self, name: str, rows: NDArray) -> NDArray:
        array = h5py.Dataset(h5d.open(self._handle, name.encode()), readonly=True)
        # A slice for each run of near rows is quicker than HDF5's selection of scattered ones.
        gaps = np.diff(rows) * (array.nbytes // len(array))
        runs = np.split(rows, np.flatnonzero(gaps > _MAX_BYTES_READ_PAST) + 1)
        return np.concatenate([array[run[0] : run[-1] + 1][run - run[0]] for run in runs])


def _as_list(values: NDArray) -> list:
    return [text.decode(errors="surrogateescape") for text in values] if values.dtype == object else values.tolist()
