"""One immutable file of records and their arrays, with checksums over both."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

import numpy as np
from numpy.typing import NDArray

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.cache.errors import CacheError, DamagedShardError, NewerShardError
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.cache.formats import SUFFIXES, Columns, Seal, ShardFile, format_of, load_format
from qtgvqa.cache.records import KINDS, Record

FORMAT_VERSION = 1
_SALVAGE_BLOCKS = 256

BROKEN_SEAL = "its structure fails its checksum"
FATAL = "it makes the HDF5 library hang or crash"


def shard_paths(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CacheError(f"{folder}: no cache here. `qtgvqa extract` (make extract) writes one.")
    starts, ends = tuple(f"{kind}-" for kind in KINDS), tuple(SUFFIXES.values())
    return sorted(path for path in folder.iterdir() if path.name.startswith(starts) and path.name.endswith(ends))


def lost_retirements(folder: Path) -> list[Path]:
    """Dropped shards of failures. Until the videos are checked again, outdated features may count."""
    return list(folder.glob("failures-*.unchecked"))


def new_shard_name(kind: str, format_name: str) -> str:
    """Names sort by age, so a job that repeats another's work does not change features already in use."""
    return f"{kind}-{time.time_ns():016x}{token_hex(8)}{SUFFIXES[format_name]}"


def write_shard(
    path: Path, kind: str, fingerprint: Fingerprint, records: Sequence[Record], arrays: Mapping[str, NDArray]
) -> None:
    """Each array has one row for each record."""
    columns = dict(zip(records[0]._fields, map(list, zip(*records, strict=True)), strict=True))
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "fingerprint": json.dumps(fingerprint, sort_keys=True),
        "index_crc32": _index_checksum(fingerprint, columns),
    }
    checksums = {f"{name}_crc32": _row_checksums(array) for name, array in arrays.items()}
    write_atomically(path, load_format(format_of(path)).encode(header, columns, {**arrays, **checksums}))


@dataclass(frozen=True, eq=False)
class Shard:
    path: Path
    kind: str
    fingerprint: Fingerprint
    records: list[Record]

    @classmethod
    def open(cls, path: Path) -> "Shard":
        """Only for a shard whose seal is intact, or that `fatal_among` has passed."""
        with _reading(path) as file:
            version = file.header({"format_version": int})["format_version"]
            if version > FORMAT_VERSION:
                raise NewerShardError(
                    f"{path}: format version {version} is newer than {FORMAT_VERSION}. Upgrade qtgvqa to read it."
                )
            header = file.header({"kind": str, "fingerprint": str, "index_crc32": int})
            kind = header["kind"]
            fingerprint = json.loads(header["fingerprint"])
            columns = file.columns(KINDS[kind].record.__annotations__)
            if _index_checksum(fingerprint, columns) != header["index_crc32"]:
                raise ValueError("its index fails its checksum")
        return cls(path, kind, fingerprint, list(map(KINDS[kind].record, *columns.values())))

    def read(self, name: str, rows: Sequence[int]) -> NDArray:
        """Rows of an array, each checked against its checksum."""
        distinct, order = np.unique(rows, return_inverse=True)
        with _reading(self.path) as file:
            values, is_sound = self._checked_rows(file, name, distinct)
            if not is_sound.all():
                row = distinct[~is_sound][0]
                raise ValueError(f"{name} of {self.records[row].key!r} fail their checksum")
        return values[order]

    def read_all(self, rows: Sequence[int]) -> dict[str, NDArray]:
        return {name: self.read(name, rows) for name in KINDS[self.kind].arrays}

    def sound_rows(self) -> list[int]:
        """Those that pass all of their checksums. A block of rows that cannot be read at all has none."""
        sound: list[int] = []
        with _reading(self.path) as file:
            for block in np.array_split(np.arange(len(self.records)), min(len(self.records), _SALVAGE_BLOCKS)):
                with suppress(Exception):
                    checks = [self._checked_rows(file, name, block)[1] for name in KINDS[self.kind].arrays]
                    sound += block[np.all([np.ones(len(block), bool), *checks], 0)].tolist()
        return sound

    def _checked_rows(self, file: ShardFile, name: str, rows: NDArray) -> tuple[NDArray, NDArray[np.bool_]]:
        values = file.rows(name, rows)
        # Checksums cover the bytes, not how the file says that they are to be read.
        if values.dtype != KINDS[self.kind].arrays[name]:
            raise ValueError(f"{name} have the type {values.dtype}")
        return values, _row_checksums(values) == file.rows(f"{name}_crc32", rows)


def open_shards(paths: Sequence[Path]) -> list[Shard]:
    seals = {path: seal_of(path) for path in paths}
    for path, seal in seals.items():
        if seal == "broken":
            raise DamagedShardError(path, BROKEN_SEAL)
    if fatal := next(iter(fatal_among(seals)), None):
        raise DamagedShardError(fatal, FATAL)
    return [Shard.open(path) for path in paths]


def seal_of(path: Path) -> Seal:
    file_format = load_format(format_of(path))
    with _explained(path):
        return file_format.seal_of(path)


def fatal_among(seals: Mapping[Path, Seal]) -> set[Path]:
    doubtful = [path for path, seal in seals.items() if seal != "intact"]
    if not doubtful:
        return set()
    from qtgvqa.cache.trial import fatal_shards  # late, so that a Zarr cache does not load h5py

    return fatal_shards(doubtful)


@contextmanager
def _reading(path: Path) -> Iterator[ShardFile]:
    file_format = load_format(format_of(path))
    with _explained(path), file_format.open_file(path) as file:
        yield file


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except CacheError:
        raise
    except Exception as error:
        # The libraries take a file system that fails for damage. That says nothing about the shard.
        try:
            path.read_bytes()
        except OSError as failure:
            raise CacheError(f"{path}: cannot read this shard ({failure.strerror})") from error
        raise DamagedShardError(path, str(error) or repr(error)) from error


def _row_checksums(array: NDArray) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(row.data) for row in np.ascontiguousarray(array)], np.uint32)


def _index_checksum(fingerprint: Fingerprint, columns: Columns) -> int:
    return zlib.crc32(json.dumps([fingerprint, columns], sort_keys=True).encode())
