"""Stage one's running part: decoders feed the encoder, which feeds the cache."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from qtgvqa.cache import CacheWriter
from qtgvqa.cache.records import CutRecord, TextRecord, TileRecord, VideoRecord
from qtgvqa.features.clip.backbone import Backbone
from qtgvqa.features.clip.int8 import quickest_layers
from qtgvqa.features.clip.linear import EXACT
from qtgvqa.features.digests import source_sha256, source_stamp
from qtgvqa.features.errors import VideoError
from qtgvqa.features.statements.shortening import shortened
from qtgvqa.features.tiles import tiled_picture
from qtgvqa.features.video.pool import DecoderPool, Outcome
from qtgvqa.features.video.sampled import Pixels, SampledVideo, Selection
from qtgvqa.pipeline.common import hardware
from qtgvqa.pipeline.common.console import progress_bar, say
from qtgvqa.pipeline.common.recipe import Recipe
from qtgvqa.pipeline.datasets.question import Question, split_segment
from qtgvqa.pipeline.extraction.plan import Work
from qtgvqa.pipeline.extraction.sources import is_made_from

if TYPE_CHECKING:
    from qtgvqa.features.clip.encoder import ClipEncoder


def load_encoder(backbone: Backbone, devices: list[torch.device], precision: str) -> "ClipEncoder":
    # Imported here, so that the decoders are already at work while open_clip loads.
    from qtgvqa.features.clip.encoder import ClipEncoder

    dtype = hardware.encoder_dtype(devices[0], precision)
    # int8's accuracy has been measured with those weights alone.
    layers = quickest_layers(devices[0], dtype) if precision == "auto" and backbone.is_openai_default else EXACT
    return ClipEncoder(backbone.load(), hardware.encoder_lanes(devices), dtype, layers, backbone.architecture)


@hardware.explaining_lack_of_memory("Use fewer decoders with --workers N")
def embed_into(
    writer: CacheWriter, work: Work, recipe: Recipe, device: str, precision: str, workers: int | None
) -> dict[str, str]:
    """Returns the videos that failed, each with its cause."""
    devices = hardware.choose_devices(device)
    names = sorted(work.files)
    stamps = [source_stamp(work.files[name]) for name in names]
    orders = [(work.files[name], Selection(recipe.sampling, split_segment(name)[1])) for name in names]

    with DecoderPool(orders, workers or hardware.decoder_count(devices), after_decoding=_hash) as pool:
        encoder = load_encoder(recipe.backbone, devices, precision)
        say(f"Embedding on {', '.join(map(str, devices))} in {encoder.image_precision}.")
        decoded = ((names[position], stamps[position], outcome) for position, outcome in pool)
        failures = _store_videos(writer, encoder, work, decoded) if names else {}
    if work.sentences:
        _store_sentences(writer, encoder, work.sentences)
    if work.to_shorten:
        _store_shortened(writer, encoder, work.to_shorten)
    return failures


def _hash(path: Path) -> None:
    """In the decoders' threads, so that `_store_videos` finds the digest remembered. Errors are left to that."""
    with suppress(OSError):
        source_sha256(path)


def _store_videos(
    writer: CacheWriter, encoder: "ClipEncoder", work: Work, decoded: Iterator[tuple[str, str, Outcome]]
) -> dict[str, str]:
    failures: dict[str, str] = {}

    def readable() -> Iterator[tuple[tuple[VideoRecord, SampledVideo], Pixels]]:
        for name, stamp, outcome in decoded:
            path = work.files[name]
            try:
                if isinstance(outcome, VideoError):
                    raise outcome
                digest = source_sha256(path)
                if source_stamp(path) != stamp:
                    raise VideoError("the file changed during the extraction")
            except (OSError, VideoError) as error:
                failures[name] = str(error)
                _retire_if_replaced(writer, name, path, failures[name])
                bar.update()
                continue
            if name in work.to_tile:
                tokens = encoder.embed_tokens(tiled_picture(outcome.pixels, outcome.rows))
                source = digest if name in work.to_embed else writer.existing.videos[name].source_sha256
                writer.add_tiles(TileRecord(name, encoder.text_precision, source), tokens)
            if name not in work.to_embed:
                bar.update()
                continue
            if outcome.bad_packets:
                say(f"{name}: passed over {outcome.bad_packets} damaged packets")
            record = VideoRecord(name, outcome.frame_count, outcome.bad_packets, encoder.image_precision, stamp, digest)
            yield (record, outcome), outcome.pixels

    with progress_bar("videos", len(work.files), "video") as bar:
        for (record, video), embeddings in encoder.embed_videos(readable()):
            writer.add_video(record, embeddings[video.rows], video.indices)
            bar.update()
    return failures


def _retire_if_replaced(writer: CacheWriter, name: str, path: Path, cause: str) -> None:
    record = writer.existing.videos.get(name)
    if record and not record.is_imported:
        with suppress(FileNotFoundError, PermissionError):
            if not is_made_from(record, path):
                writer.retire_video(name, cause)


def _store_sentences(writer: CacheWriter, encoder: "ClipEncoder", sentences: list[str]) -> None:
    with progress_bar("sentences", len(sentences), "sentence") as bar:
        for batch in encoder.embed_sentences(sentences):
            for text, embedding, was_cut in zip(batch.sentences, batch.embeddings, batch.was_cut, strict=True):
                writer.add_text(TextRecord(text, was_cut, encoder.text_precision), embedding)
            bar.update(len(batch.sentences))


def _store_shortened(writer: CacheWriter, encoder: "ClipEncoder", questions: list[Question]) -> None:
    short = [replace(q, shortened=shortened(q.text, q.options, encoder.spare_tokens)) for q in questions]
    sentences = {text for question in short for text in question.joined if text}
    # Features that a run may be using stay, unless these are more precise.
    stored = writer.existing.sentences
    kept = {text for text in sentences if text in stored}
    if encoder.text_precision == "float32":
        kept = {text for text in kept if stored[text].precision == "float32"}
    _store_sentences(writer, encoder, list(sentences - kept))
    for question in short:
        writer.add_cut(CutRecord(question.cut_key, question.shortened or ""))
