"""Stage one's running part: decoders feed the encoder, which feeds the cache."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.records import TextRecord, TileRecord, VideoRecord, is_made_from, source_sha256, source_stamp
from qtgvqa.features.clip.linear import has_fast_exact_int8
from qtgvqa.features.clip.weights import OPENAI_SHA256, download_weights, weights_sha256
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import distinct_indices, sample_indices
from qtgvqa.features.tiles import tiled_picture
from qtgvqa.features.video.pool import DecoderPool, Outcome
from qtgvqa.features.video.sampled import Pixels
from qtgvqa.pipeline import hardware
from qtgvqa.pipeline.progress import progress_bar, say

if TYPE_CHECKING:
    from qtgvqa.features.clip.encoder import ClipEncoder


def load_encoder(weights: Path | None, devices: list[torch.device], precision: str) -> "ClipEncoder":
    # Imported here, so that the decoders are already at work while open_clip loads.
    from qtgvqa.features.clip.encoder import ClipEncoder
    from qtgvqa.features.clip.towers import load_clip

    # int8's accuracy has been measured with OpenAI's weights alone.
    is_openai = weights is None or weights_sha256(weights) == OPENAI_SHA256
    int8 = precision == "auto" and is_openai and has_fast_exact_int8(devices[0])
    dtype = hardware.encoder_dtype(devices[0], precision)
    return ClipEncoder(load_clip(weights or download_weights()), hardware.encoder_lanes(devices), dtype, int8)


def embed_into(
    writer: CacheWriter,
    folder: Path,
    to_embed: list[str],
    to_tile: list[str],
    sentences: list[str],
    device: str,
    precision: str,
    weights: Path | None,
    workers: int | None,
) -> dict[str, str]:
    """Returns the videos that failed, each with its cause."""
    devices = hardware.choose_devices(device)
    workers = workers or hardware.decoder_count(devices)
    names = sorted({*to_embed, *to_tile})
    stamps = [source_stamp(folder / name) for name in names]

    with DecoderPool([folder / name for name in names], workers) as pool:
        encoder = load_encoder(weights, devices, precision)
        say(f"Embedding on {', '.join(map(str, devices))} in {encoder.image_precision}.")
        decoded = ((names[position], stamps[position], outcome) for position, outcome in pool)
        failures = _store_videos(writer, encoder, folder, decoded, set(to_embed), set(to_tile)) if names else {}
    if sentences:
        _store_sentences(writer, encoder, sentences)
    return failures


def _store_videos(
    writer: CacheWriter,
    encoder: "ClipEncoder",
    folder: Path,
    decoded: Iterator[tuple[str, str, Outcome]],
    to_embed: set[str],
    to_tile: set[str],
) -> dict[str, str]:
    failures: dict[str, str] = {}

    def readable() -> Iterator[tuple[VideoRecord, Pixels]]:
        for name, stamp, outcome in decoded:
            try:
                if isinstance(outcome, VideoError):
                    raise outcome
                digest = source_sha256(folder / name)
                if source_stamp(folder / name) != stamp:
                    raise VideoError("the file changed during the extraction")
            except (OSError, VideoError) as error:
                failures[name] = str(error)
                _retire_if_replaced(writer, name, folder / name, failures[name])
                bar.update()
                continue
            if name in to_tile:
                tokens = encoder.embed_tokens(tiled_picture(outcome.pixels, _rows(outcome.frame_count)))
                writer.add_tiles(TileRecord(name, encoder.text_precision, digest), tokens)
            if name not in to_embed:
                bar.update()
                continue
            if outcome.bad_packets:
                say(f"{name}: passed over {outcome.bad_packets} damaged packets")
            record = VideoRecord(name, outcome.frame_count, outcome.bad_packets, encoder.image_precision, stamp, digest)
            yield record, outcome.pixels

    with progress_bar("videos", len(to_embed | to_tile), "video") as bar:
        for record, embeddings in encoder.embed_videos(readable()):
            writer.add_video(record, embeddings[_rows(record.frame_count)], sample_indices(record.frame_count))
            bar.update()
    return failures


def _rows(frame_count: int) -> NDArray[np.intp]:
    """Each sampled frame's row among the distinct ones."""
    return np.searchsorted(distinct_indices(frame_count), sample_indices(frame_count))


def _retire_if_replaced(writer: CacheWriter, name: str, path: Path, cause: str) -> None:
    if record := writer.existing.videos.get(name):
        with suppress(FileNotFoundError, PermissionError):
            if not is_made_from(record, path):
                writer.retire_video(name, cause)


def _store_sentences(writer: CacheWriter, encoder: "ClipEncoder", sentences: list[str]) -> None:
    with progress_bar("sentences", len(sentences), "sentence") as bar:
        for batch in encoder.embed_sentences(sentences):
            for text, embedding, was_cut in zip(batch.sentences, batch.embeddings, batch.was_cut, strict=True):
                writer.add_text(TextRecord(text, was_cut, encoder.text_precision), embedding)
            bar.update(len(batch.sentences))
