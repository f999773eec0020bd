"""The commands on a whole cache."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options
from qtgvqa.pipeline.cli.options import FILE, FOLDER, FORMAT, QUESTIONS
from qtgvqa.pipeline.cli.paths import cache_path, or_from_data
from qtgvqa.pipeline.common.errors import WorkFailedError, listing

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder


@click.group("cache")
def cache_group() -> None:
    """Summarise, check, convert, import or export a feature cache."""


@cache_group.command("info")
@options.cache
@options.data
@options.as_json
def info_command(cache: Path | None, data: "DataFolder | None", as_json: bool) -> None:
    """Say what the cache holds, and how it was made."""
    from qtgvqa.cache import FeatureCache
    from qtgvqa.cache.maintenance import summarise

    cache = cache_path(cache, data)
    summary = summarise(FeatureCache(cache))
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        _show_summary(summary, cache)


def _show_summary(summary: dict[str, Any], cache: Path) -> None:
    def by_precision(counts: dict[str, int]) -> str:
        return f" ({', '.join(f'{count:,} in {name}' for name, count in counts.items())})" if counts else ""

    click.echo(
        f"{cache}: {summary['shards']:,} shards, {summary['bytes'] / 1e6:,.1f} MB, {summary['format'] or 'empty'}"
    )
    click.echo(f"Videos: {summary['videos']:,}{by_precision(summary['video_precisions'])}")
    if summary["tiles"]:
        click.echo(f"Tiles: {summary['tiles']:,}")
    click.echo(
        f"Sentences: {summary['sentences']:,}{by_precision(summary['sentence_precisions'])}; "
        f"{summary['cut_sentences']:,} cut to fit the text tower"
    )
    sections = {"Fingerprint": "fingerprint", "Damaged packets": "bad_packets", "Retired videos": "retired"}
    for title, key in sections.items():
        if summary[key]:
            click.echo(f"{title}:{listing([f'{name}: {value}' for name, value in summary[key].items()])}")


@cache_group.command("verify")
@options.cache
@options.data
@click.option("--drop", is_flag=True, help="Set damaged rows aside, so that the next extraction redoes them.")
def verify_command(cache: Path | None, data: "DataFolder | None", drop: bool) -> None:
    """Check every checksum of every shard."""
    from qtgvqa.cache.maintenance import verify
    from qtgvqa.pipeline.common.console import counting

    result = verify(cache_path(cache, data), drop=drop, progress=counting("verifying", "shard"))
    click.echo(f"Shards: {result.intact:,} intact, {len(result.damaged):,} damaged.")
    for path, cause in result.damaged.items():
        click.echo(f"  {path}: {cause}")
    if result.damaged and not drop:
        raise WorkFailedError("the cache is damaged. --drop keeps what is sound, so that extraction redoes the rest.")
    if result.damaged:
        click.echo(f"They are set aside, except for {result.saved_rows:,} sound rows. Extraction redoes the rest.")


@cache_group.command("convert")
@options.cache
@options.data
@click.option("--out", type=FOLDER, required=True, help="The new cache's folder.")
@click.option("--format", "format_name", type=FORMAT, help="[default: the one that the cache does not have]")
def convert_command(cache: Path | None, data: "DataFolder | None", out: Path, format_name: str | None) -> None:
    """Copy the cache from HDF5 to Zarr, or back. The features stay the same, bit for bit."""
    from qtgvqa.cache.maintenance import convert
    from qtgvqa.pipeline.common.console import counting

    cache = cache_path(cache, data)
    written_format = convert(cache, out, format_name, progress=counting("converting", "shard"))
    click.echo(f"{out} holds {cache} in {written_format}.")


_naming = options.together(
    click.option("--annotations", type=QUESTIONS, multiple=True, help="They name the videos. May be repeated."),
    options.column,
)


def _annotation_files(given: tuple[Path, ...], data: "DataFolder | None") -> list[Path]:
    if not (given or data):
        raise click.UsageError("Give --annotations, or --data.")
    return data.all_annotations({}) if data and not given else list(given)


@cache_group.command("import")
@click.argument("source", metavar="FOLDER|FILE", type=click.Path(path_type=Path))
@options.cache
@options.data
@_naming
@click.option("--key", metavar="NAME", help="The array to take, where a video has several.")
@options.recipe
@click.option("--clips", type=int, help="Of each video.  [default: the cache's own, the arrays' own, or 8]")
@click.option("--frames", type=int, help="Of each clip.  [default: the cache's own, the arrays' own, or 16]")
@click.option(
    "--as-extracted",
    is_flag=True,
    help="The arrays hold CLIP's own output for every frame, or for the clips that extract samples.",
)
@click.option("--format", type=FORMAT, help="[default: the cache's own, or hdf5]")
@click.option("--replace", is_flag=True, help="Replace features that came from elsewhere, where they differ.")
@options.skip_missing
def import_command(
    source: Path,
    cache: Path | None,
    data: "DataFolder | None",
    annotations: tuple[Path, ...],
    skip_missing: bool,
    **given: Any,
) -> None:
    """Take frame features that another tool made: .npy, .npz or .pt files, or an HDF5 file.

    --backbone, --weights and --resize say how they were made.
    """
    from qtgvqa.pipeline.common.console import show_failures
    from qtgvqa.pipeline.extraction.importing import import_features

    files = _annotation_files(annotations, data)
    cache = or_from_data(cache, "cache", data, lambda folder: folder.claim_cache())
    result = import_features(source, cache, files, **given)
    click.echo(f"Videos: {result.new_videos:,} imported, {result.cached_videos:,} already in {cache}.")
    if result.new_videos or result.cached_videos:
        click.echo("`qtgvqa extract` (make extract) now adds the sentences, and needs no file for these videos.")
    show_failures(result.failures, skip_missing)


@cache_group.command("export")
@options.cache
@options.data
@_naming
@click.option("--out", type=FILE, required=True, help="The HDF5 file to write.")
@options.skip_missing
def export_command(
    cache: Path | None, data: "DataFolder | None", annotations: tuple[Path, ...], out: Path, **given: Any
) -> None:
    """Write the frame features as Tem-adapter's HDF5 file."""
    from qtgvqa.pipeline.extraction.tem_adapter_file import export_features

    count = export_features(cache_path(cache, data), out, _annotation_files(annotations, data), **given)
    click.echo(f"{out} holds {count:,} videos.")
