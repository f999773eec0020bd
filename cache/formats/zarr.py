"""A shard as a Zarr 3 group in a zip file, which appears in one rename and takes one inode."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import ZipStore

from qtgvqa.cache.formats import Columns, Header, Seal, Types

_CHUNK_BYTES = 1 << 17  # one video's features


def encode(header: Header, columns: Columns, arrays: Mapping[str, NDArray]) -> bytes:
    files: dict[str, Any] = {}
    group = zarr.create_group(files, attributes={**header, "columns": dict(columns)}, zarr_format=3)
    for name, array in arrays.items():
        chunk = min(len(array), max(1, _CHUNK_BYTES // array[0].nbytes)), *array.shape[1:]
        group.create_array(name, data=array, chunks=chunk, compressors=None, config={"write_empty_chunks": True})
    image = io.BytesIO()
    with zipfile.ZipFile(image, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content.to_bytes())
    return image.getvalue()


def seal_of(path: Path) -> Seal:
    """zipfile checks each member against its own checksum as it is read."""
    return "intact"


@contextmanager
def open_file(path: Path) -> Iterator["_File"]:
    with ZipStore(path, mode="r") as store:
        yield _File(store)


class _File:
    def __init__(self, store: ZipStore) -> None:
        self._store = store

    @cached_property
    def _attributes(self) -> Header:
        return zarr.open_group(self._store, mode="r", zarr_format=3).attrs

    def header(self, types: Types) -> Header:
        return {name: self._attributes[name] for name in types}

    def columns(self, types: Types) -> Columns:
        return {name: self._attributes["columns"][name] for name in types}

    def rows(self, name: str, rows: NDArray) -> NDArray:
        return np.asarray(zarr.open_array(self._store, path=name, mode="r", zarr_format=3).oindex[rows])
