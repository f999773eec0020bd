"""The rows of a Parquet file, or of all the shards that it is one of."""

import math
import re
from collections.abc import Sequence
from datetime import time, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.rows import (
    MAX_KEYS,
    Oddity,
    Row,
    Sheet,
    digest,
    limit_unpacked,
    read_bytes,
    seconds_of,
)

_SHARD = re.compile(r"(.*-)(\d{5})-of-(\d{5})(?:-[0-9a-f]+)?(\.parquet)", re.IGNORECASE)  # as Hugging Face names them
_BATCH_BYTES = 1 << 28


def read_parquet(path: Path, content: bytes, unread_keys: Sequence[str]) -> tuple[Sheet, str]:
    """With the SHA-256 of all that was read."""
    shards = _shards(path)
    contents = []
    for shard in shards:
        contents.append(content if shard == path else read_bytes(shard))
        limit_unpacked(path, size=sum(map(len, contents)))
    rows: list[Row] = []
    oddities: dict[tuple[str, int], Oddity] = {}
    reader = _Reader(unread_keys)
    for shard, shard_content in zip(shards, contents, strict=True):
        try:
            names, columns = reader.read(shard, shard_content)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{shard}: is damaged or incomplete as a Parquet file ({error})") from error
        if not rows:
            rows.append(("the schema", names))
        elif names != rows[0][1]:
            raise InputError(f"{shard}: its columns are not those of {shards[0].name}")
        where = f" of {shard.name}" if len(shards) > 1 else ""
        places = [f"row {number}{where}" for number in range(1, max(map(len, columns), default=0) + 1)]
        for at, column in enumerate(columns):
            oddities |= _times(column, places, at)
        rows += zip(places, map(list, zip(*columns, strict=True)), strict=True)
    remarks = [f"all {len(shards)} shards of this split are read."] if len(shards) > 1 else []
    return Sheet(rows, oddities=oddities, remarks=remarks), digest(*contents)


def _shards(path: Path) -> list[Path]:
    """A score on one shard would pass for a score on the whole split."""
    if not (own := _SHARD.fullmatch(path.name)) or int(own[3]) < 2:
        return [path]
    matches = filter(None, (_SHARD.fullmatch(file.name) for file in path.parent.iterdir()))
    found = sorted(match[0] for match in matches if match.group(1, 3) == own.group(1, 3))
    numbers = {name[: own.end(2)] for name in found}
    if not len(found) == len(numbers) == int(own[3]):
        raise InputError(
            f"{path}: is one of {int(own[3])} shards, but its folder has {len(found)}: {', '.join(found[:20])}. "
            "It needs each of them once. To read this one alone, rename it."
        )
    return [path.with_name(name) for name in found]


class _Reader:
    """Keeps count of what it has unpacked, over all shards."""

    def __init__(self, unread_keys: Sequence[str]) -> None:
        self.unread_keys = unread_keys
        self.size = 0
        self.cells = 0

    def read(self, path: Path, content: bytes) -> tuple[list[str], list[list[Any]]]:
        """The names and the columns. Those of pictures, sound or video are never unpacked."""
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        schema = file.schema_arrow
        if len(schema) > MAX_KEYS:
            raise InputError(f"{path}: has {len(schema):,} columns, above the limit of {MAX_KEYS:,}")
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{path}: the column {max(schema.names, key=schema.names.count)} is named twice")
        binary = [field.name for field in schema if _holds_bytes(field.type)]
        wanted = [name for name in schema.names if name not in binary and name not in self.unread_keys]
        table = self._unpack(path, file, wanted)
        columns = {name: _cells(table[name]) for name in wanted}
        for name in wanted:
            if pa.types.is_dictionary(table[name].type):  # its texts were counted once each
                self.size += sum(len(cell) for cell in columns[name] if isinstance(cell, str))
        limit_unpacked(path, size=self.size)
        # Under its own name, a column of embedded videos would be taken for the videos' names.
        names = [f"{name} (binary)" if name in binary else name for name in schema.names]
        stand_ins = ["(not read)"] * table.num_rows
        return names, [columns.get(name, stand_ins) for name in schema.names]

    def _unpack(self, path: Path, file: pq.ParquetFile, wanted: list[str]) -> pa.Table:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        chunks = [(group.num_rows, group.column(at)) for group in groups for at in range(group.num_columns)]
        prefixes = tuple(f"{name}." for name in wanted)
        chunks = [(rows, chunk) for rows, chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
        self.cells += max(sum(chunk.num_values for _, chunk in chunks), file.metadata.num_rows * len(file.schema_arrow))
        limit_unpacked(path, size=sum(chunk.total_uncompressed_size for _, chunk in chunks), cells=self.cells)
        # A long text may be stored once and repeated in every row, so batches are sized for that case.
        row_sizes = [chunk.total_uncompressed_size * chunk.num_values // rows for rows, chunk in chunks if rows]
        batch_rows = max(1, _BATCH_BYTES // max([1, *row_sizes]))
        schema = pa.schema(map(file.schema_arrow.field, wanted))
        batches = []
        for batch in file.iter_batches(batch_rows, columns=wanted, use_threads=False):
            self.size += batch.nbytes
            limit_unpacked(path, size=self.size)
            batches.append(batch)
        return pa.Table.from_batches(batches) if batches else schema.empty_table()


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_bytes(kind.value_type)
    if str(kind).startswith(("binary", "large_binary", "fixed_size_binary")):
        return True
    return any(_holds_bytes(kind.field(at).type) for at in range(kind.num_fields))


def _cells(column: pa.ChunkedArray) -> list[Any]:
    kind = column.type
    if pa.types.is_dictionary(kind):  # pandas' categories. Each row shares its text, which is not unpacked again.
        cells = []
        for chunk in column.chunks:
            texts = _cells(pa.chunked_array([chunk.dictionary]))
            cells += [None if index is None else texts[index] for index in chunk.indices.to_pylist()]
        return cells
    if pa.types.is_float32(kind) or (pa.types.is_list(kind) and pa.types.is_float32(kind.value_type)):
        # As a double, a float32's 0.1 would be 0.10000000149011612.
        column = column.cast(pa.list_(pa.string()) if pa.types.is_list(kind) else pa.string())
    values = column.to_pylist()
    return values if pa.types.is_string(kind) or pa.types.is_large_string(kind) else [*map(_cell, values)]


def _cell(value: object) -> object:
    """Text as in a JSON file, but for times. pandas stores whole numbers as floats wherever one is missing."""
    if value is None or isinstance(value, str | time | timedelta):
        return value
    if isinstance(value, list | tuple):
        return [*map(_cell, value)]
    if isinstance(value, dict):
        return {key: _cell(item) for key, item in value.items()}
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    return str(value)


def _times(column: list[Any], places: list[str], at: int) -> dict[tuple[str, int], Oddity]:
    """Turns a column of times into text, and returns their seconds."""
    oddities = {}
    first = next((cell for cell in column if cell is not None), None)
    if isinstance(first, time | timedelta):
        for row, cell in enumerate(column):
            if cell is not None:
                oddities[places[row], at] = Oddity(seconds=seconds_of(cell))
                column[row] = str(cell)
    return oddities
