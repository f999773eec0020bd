"""One immutable HDF5 file of records and their arrays."""

import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import h5py
import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.cache.errors import CacheError
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.cache.records import RECORD_TYPES, Record

FORMAT_VERSION = 1
_MAX_BYTES_READ_PAST = 1 << 17


def shard_paths(folder: Path) -> list[Path]:
    return sorted(path for kind in RECORD_TYPES for path in folder.glob(f"{kind}-*.h5"))


def write_shard(
    folder: Path,
    kind: str,
    fingerprint: Fingerprint,
    records: Sequence[Record],
    arrays: Mapping[str, NDArray],
) -> None:
    """Each array has one row for each record."""
    columns = dict(zip(records[0]._fields, map(list, zip(*records, strict=True)), strict=True))
    # Built in memory, so that HDF5 never holds a file open for writing, or a lock, on a shared disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["kind"] = kind
        file.attrs["fingerprint"] = json.dumps(fingerprint, sort_keys=True)
        file.attrs["index_crc32"] = _index_checksum(fingerprint, columns)
        for name, values in columns.items():
            if isinstance(values[0], str):
                encoded = [value.encode(errors="surrogateescape") for value in values]
                file.create_dataset(name, data=encoded, dtype=h5py.string_dtype())
            else:
                file[name] = values
        for name, array in arrays.items():
            file[name] = array
            file[f"{name}_crc32"] = np.array([zlib.crc32(row.data) for row in array], np.uint32)
    write_atomically(folder / f"{kind}-{uuid4().hex}.h5", image.getvalue())


@dataclass(frozen=True, eq=False)
class Shard:
    path: Path
    fingerprint: Fingerprint
    records: list[Record]

    @classmethod
    def open(cls, path: Path) -> "Shard":
        with _reading(path) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise CacheError(
                    f"{path}: format version {version} is newer than {FORMAT_VERSION}. Upgrade qtgvqa to read it."
                )
            record_type = RECORD_TYPES[file.attrs["kind"]]
            fingerprint = json.loads(file.attrs["fingerprint"])
            columns = {name: _read_column(file[name]) for name in record_type._fields}
            if _index_checksum(fingerprint, columns) != file.attrs["index_crc32"]:
                raise ValueError("its index fails its checksum")
        return cls(path, fingerprint, list(map(record_type, *columns.values())))

    def read(self, name: str, rows: Sequence[int]) -> NDArray:
        """Rows of an array, each checked against its checksum."""
        distinct, order = np.unique(rows, return_inverse=True)
        with _reading(self.path) as file:
            array, checksums = file[name], file[f"{name}_crc32"][:]
            # A slice for each run of near rows is quicker than HDF5's selection of scattered ones.
            gaps = np.diff(distinct) * (array.nbytes // len(array))
            runs = np.split(distinct, np.flatnonzero(gaps > _MAX_BYTES_READ_PAST) + 1)
            values = np.concatenate([array[run[0] : run[-1] + 1][run - run[0]] for run in runs])
            for row, value in zip(distinct.tolist(), values, strict=True):
                if zlib.crc32(value.data) != checksums[row]:
                    raise ValueError(f"{name} of {self.records[row].key!r} fail their checksum")
        return values[order]


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except PermissionError as error:
        raise CacheError(f"{path}: no permission to read this shard") from error
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise CacheError(
            f"{path}: the shard is damaged ({error}). Delete it; the next extraction redoes what it held."
        ) from error


def _read_column(dataset: h5py.Dataset) -> list:
    is_text = h5py.check_string_dtype(dataset.dtype)
    return (dataset.asstr(errors="surrogateescape") if is_text else dataset)[:].tolist()


def _index_checksum(fingerprint: Fingerprint, columns: Mapping[str, list]) -> int:
    return zlib.crc32(json.dumps([fingerprint, columns], sort_keys=True).encode())
