"""The features that some questions need: in memory where they fit, or else read from the cache as they are used."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtgvqa.models.transfer import to_device
from qtgvqa.pipeline.batches.coverage import wordings_read
from qtgvqa.pipeline.datasets.annotations import needed_sentences
from qtgvqa.pipeline.datasets.question import Question

Rows = NDArray[np.intp]

# Some 8,000 videos. Reading a batch costs a CPU far less than training on it, so more would only cost memory.
MAX_RESIDENT_BYTES_ON_CPU = 1 << 30
_CHUNK_BYTES = 4 << 20
_BYTES_PER_READ = 256 << 20  # on the way to a GPU, which may have more memory than the job's share of its host
_VIDEOS_AT_ONCE = 64
_MOMENTS_PER_CLIP = 4


class FeatureSource(Protocol):
    """A cache, or a video and a question that have just been embedded."""

    def stacked_frames(self, videos: Sequence[str]) -> NDArray: ...
    def stacked_frame_indices(self, videos: Sequence[str]) -> NDArray: ...
    def stacked_text(self, sentences: Sequence[str]) -> NDArray: ...
    def stacked_tiles(self, videos: Sequence[str]) -> NDArray: ...


class FeatureTable:
    """One kind of array from the cache, with a row for each key."""

    def __init__(
        self, keys: list[str], read: Callable[[Sequence[str]], NDArray], device: torch.device, budget_bytes: int
    ) -> None:
        self.row_of = {key: row for row, key in enumerate(keys)}
        self._keys, self._read, self._device = keys, read, device
        first = torch.from_numpy(read(keys[:1]))
        self.width = first.shape[-1]
        self._rows_per_chunk = max(1, _CHUNK_BYTES // first.nbytes)
        self._resident = None
        if len(keys) * first.nbytes <= budget_bytes:
            self._resident = self._read_all(first)

    def _read_all(self, first: Tensor) -> Tensor:
        if self._device.type == "cpu":
            return torch.from_numpy(self._read(self._keys))
        values = first.new_empty(len(self._keys), *first.shape[1:], device=self._device)
        step = max(1, _BYTES_PER_READ // first.nbytes)
        for at in range(0, len(values), step):
            values[at : at + step].copy_(torch.from_numpy(self._read(self._keys[at : at + step])))
        return values

    def __getitem__(self, rows: Rows) -> Tensor:
        """Rows of any shape [...] to their values [..., *row shape]."""
        flat = rows.ravel()
        if self._resident is None:
            values = to_device(self._read([self._keys[row] for row in flat]), self._device)
        else:
            values = self._resident.index_select(0, to_device(flat, self._device))
        return values.unflatten(0, rows.shape)

    def chunks(self, rows: Rows) -> Iterator[Tensor]:
        return (self[rows[at : at + self._rows_per_chunk]] for at in range(0, len(rows), self._rows_per_chunk))

    def crc32(self) -> int:
        checksum = 0
        for chunk in self.chunks(np.arange(len(self._keys))):
            checksum = zlib.crc32(chunk.cpu().numpy().data, checksum)
        return checksum


class Features:
    def __init__(
        self,
        questions: Sequence[Question],
        cache: FeatureSource,
        device: torch.device,
        reads: Sequence[str] = (),
        *,
        reuses_frames: bool = True,
    ) -> None:
        """`reads` is the model's. Frames that are needed only once, as in evaluation, are never kept."""
        self.device = device
        budget = torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else MAX_RESIDENT_BYTES_ON_CPU
        # Sorted, as extraction stores them, so that a pass over a table reads each shard about once.
        videos = sorted({question.video for question in questions})
        self.frames = FeatureTable(videos, _frame_reader(cache, reads), device, budget if reuses_frames else 0)
        self.frame_indices = FeatureTable(videos, cache.stacked_frame_indices, device, budget)
        self.wordings = wordings_read(reads)
        self.text = FeatureTable(needed_sentences(questions, self.wordings), cache.stacked_text, device, budget)
        self.tiles = FeatureTable(videos, cache.stacked_tiles, device, budget) if "tiles" in reads else None

    def checksums(self) -> list[int]:
        return [table.crc32() for table in (self.frames, self.frame_indices, self.text, self.tiles) if table]


def _frame_reader(cache: FeatureSource, reads: Sequence[str]) -> Callable[[Sequence[str]], NDArray]:
    if "moments" in reads:
        return partial(_part_means, cache, _MOMENTS_PER_CLIP, torch.float16)
    if "clip_means" in reads:
        return partial(_part_means, cache, 1, torch.float32)
    return cache.stacked_frames


def _part_means(cache: FeatureSource, parts: int, dtype: torch.dtype, videos: Sequence[str]) -> NDArray:
    """[videos, clips, parts of a clip, width]: so small that a large set fits in memory."""
    clips, frames, width = cache.stacked_frames(videos[:1]).shape[1:]
    parts = min(parts, frames)
    means = torch.empty(len(videos), clips, parts, width, dtype=dtype)  # in one piece, or freed chunks cannot be reused
    for at in range(0, len(videos), _VIDEOS_AT_ONCE):
        chunk = torch.from_numpy(cache.stacked_frames(videos[at : at + _VIDEOS_AT_ONCE])).float()
        means[at : at + len(chunk)] = torch.stack([part.mean(2) for part in chunk.tensor_split(parts, 2)], 2)
    return means.numpy()
