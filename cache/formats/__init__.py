"""The file formats that a shard can have. Each is a module, imported when it is first needed."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Protocol, cast

from numpy.typing import NDArray

SUFFIXES = {"hdf5": ".h5", "zarr": ".zarr.zip"}

Header = Mapping[str, Any]
Columns = Mapping[str, list]
Types = Mapping[str, type]  # of the values to read, by name
Seal = Literal["intact", "broken", "absent"]


class ShardFile(Protocol):
    def header(self, types: Types) -> Header: ...

    def columns(self, types: Types) -> Columns: ...

    def rows(self, name: str, rows: NDArray) -> NDArray:
        """Some rows of an array; `rows` is ascending and has no repeats."""


class Format(Protocol):
    def encode(self, header: Header, columns: Columns, arrays: Mapping[str, NDArray]) -> bytes:
        """A whole file, built in memory so that no library holds a file open, or a lock, on a shared disk."""

    def seal_of(self, path: Path) -> Seal:
        """Whether the library may be given the file: unless the seal is intact, it may hang or crash."""

    def open_file(self, path: Path) -> AbstractContextManager[ShardFile]: ...


def load_format(name: str) -> Format:
    return cast(Format, import_module(f"{__name__}.{name}"))


def format_of(path: Path) -> str:
    return next(name for name, suffix in SUFFIXES.items() if path.name.endswith(suffix))
