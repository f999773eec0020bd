"""The commands on a whole cache."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qtgvqa.pipeline.cli import options
from qtgvqa.pipeline.cli.options import FOLDER, FORMAT, cache_path

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.folder import DataFolder


@click.group("cache")
def cache_group() -> None:
    """Summarise, check or convert a feature cache."""


@cache_group.command("info")
@options.cache
@options.data
@options.as_json
def info_command(cache: Path | None, data: "DataFolder | None", as_json: bool) -> None:
    """Say what the cache holds, and how it was made."""
    from qtgvqa.cache import FeatureCache
    from qtgvqa.cache.maintenance import summarise
    from qtgvqa.pipeline.reports.console import show_cache

    cache = cache_path(cache, data)
    summary = summarise(FeatureCache(cache))
    click.echo(json.dumps(summary, indent=2)) if as_json else show_cache(summary, cache)


@cache_group.command("verify")
@options.cache
@options.data
@click.option("--drop", is_flag=True, help="Set damaged shards aside, so that the next extraction redoes them.")
def verify_command(cache: Path | None, data: "DataFolder | None", drop: bool) -> None:
    """Check every checksum of every shard."""
    from qtgvqa.cache.maintenance import verify
    from qtgvqa.pipeline.progress import counting
    from qtgvqa.pipeline.reports.console import show_verification

    show_verification(verify(cache_path(cache, data), drop=drop, progress=counting("verifying", "shard")), drop)


@cache_group.command("convert")
@options.cache
@options.data
@click.option("--out", type=FOLDER, required=True, help="The new cache's folder.")
@click.option("--format", "format_name", type=FORMAT, help="[default: the one that the cache does not have]")
def convert_command(cache: Path | None, data: "DataFolder | None", out: Path, format_name: str | None) -> None:
    """Copy the cache from HDF5 to Zarr, or back. The features stay the same, bit for bit."""
    from qtgvqa.cache.maintenance import convert
    from qtgvqa.pipeline.progress import counting

    cache = cache_path(cache, data)
    click.echo(f"{out} holds {cache} in {convert(cache, out, format_name, progress=counting('converting', 'shard'))}.")
