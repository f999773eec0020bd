"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from qtgvqa.pipeline.datasets.data_folder import DataFolder

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
QUESTIONS = click.Path(path_type=Path)  # a file, or a benchmark's folder with one for each task
RUN = click.Path(path_type=Path)  # a folder, or an exported file
FORMAT = click.Choice(["hdf5", "zarr"])
PRECISION = click.Choice(["auto", "fp32"])
OVERWRITES = "qtgvqa.overwrites"

Command = Callable[..., None]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _parse_data(_context: click.Context, _option: click.Parameter, path: Path | None) -> "DataFolder | None":
    from qtgvqa.pipeline.datasets.data_folder import DataFolder

    return DataFolder(path) if path else None


def _note_overwrite(context: click.Context, _option: click.Parameter, is_given: bool) -> bool:
    """For the advice after Ctrl-C, since repeating such a command would delete its work."""
    context.meta[OVERWRITES] = is_given
    return is_given


def _parse_columns(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in texts:
        role, _, name = (part.strip() for part in text.partition("="))
        if not (role and name):
            raise click.BadParameter(f"write {text!r} as ROLE=NAME, such as video=clip_url")
        if columns.setdefault(role.lower(), name) != name:
            raise click.BadParameter(f"{role} is given two columns")
    return columns


data = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=_parse_data,
    help="A data folder, which gives every other path its default.",
)
videos = click.option("--videos", type=FOLDER, help="The folder that video names start from.")
cache = click.option("--cache", type=FOLDER, help="The feature cache's folder.")
run = click.option("--run", type=FOLDER, help="The run's folder.")
finished_run = together(
    click.option("--run", type=RUN, help="A finished run's folder, or an exported file."),
    click.option(
        "--untrained", is_flag=True, help="Answer with CLIP as it is. So it does if there is nothing to train on."
    ),
)
out = click.option("--out", type=FOLDER, help="Where the results go; by default, the run's folder.")
splits = together(
    click.option("--train", type=QUESTIONS, help="In place of the data folder's training file."),
    click.option("--val", type=QUESTIONS, help="In place of the data folder's validation file."),
    click.option("--test", type=QUESTIONS, help="In place of the data folder's test file."),
)
device = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
overwrite = click.option(
    "--overwrite", is_flag=True, callback=_note_overwrite, help="Delete the run in the folder and start again."
)
weights = click.option("--weights", type=FILE, help="A local copy of CLIP's weights, in place of the download.")
skip_missing = click.option("--skip-missing", is_flag=True, help="Go on without missing videos, and count them.")
column = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    callback=_parse_columns,
    help="The question file's column for a role, such as video=clip_url. May be repeated.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not text.")
recipe = together(
    click.option(
        "--backbone", metavar="MODEL:TAG", help="Any open_clip model.  [default: the cache's own, or ViT-B-32:openai]"
    ),
    weights,
    click.option("--resize", type=click.Choice(["squash", "crop"]), help="[default: the cache's own, or squash]"),
)
own_model = click.option(
    "--model", metavar="MODULE:CLASS", help="Confirms that the run's model, one of your own, may be imported."
)
embedding = together(
    recipe,
    click.option("--clips", type=int, help="Of each video.  [default: the cache's own, or 8]"),
    click.option("--frames", type=int, help="Of each clip.  [default: the cache's own, or 16]"),
    click.option("--format", type=FORMAT, help="[default: the cache's own, or hdf5]"),
    click.option("--tiles", is_flag=True, help="Also embed the tiled picture that efficient-videoqa reads."),
    click.option("--precision", type=PRECISION, default="auto", show_default=True, help="CLIP's."),
    click.option("--workers", type=click.IntRange(1, 1024), help="Decoding processes; by default, to suit the cores."),
)


init_from = click.option("--init-from", type=RUN, help="Start from the weights of this finished run or exported file.")


def setting_values(command: Command) -> Command:
    """Gives the command `values`, and `origins` to say where each came from."""

    @click.option("--model", metavar="NAME", help="A model's name, or MODULE:CLASS.  [default: qtg]")
    @click.option("--epochs", type=int, help="A larger number goes on with a finished run.  [default: the model's own]")
    @click.option("--seed", type=int, help="[default: 0]")
    @click.option("--preset", "presets", multiple=True, metavar="NAME", help="A named group of settings.")
    @click.option("--config", type=FILE, help="A TOML file of settings.")
    @click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting. May be repeated.")
    @init_from
    @wraps(command)
    def with_values(presets: tuple[str, ...], config: Path | None, assignments: tuple[str, ...], **rest: Any) -> None:
        from qtgvqa.pipeline.cli.setting_layers import gather_settings
        from qtgvqa.pipeline.training.fine_tuning import inherited_settings

        own = {key: rest.pop(key) for key in ("model", "epochs", "seed")}
        values, origins = gather_settings(presets, config, assignments, own)
        if start := values.pop("init_from", None):  # as the best settings of a fine-tuning sweep have it
            rest["init_from"] = rest["init_from"] or Path(str(start))
        if rest["init_from"]:
            values = inherited_settings(rest["init_from"], values.get("model")) | values
        command(values=values, origins=origins, **rest)

    return with_values


def settings(command: Command) -> Command:
    """Gives the command `config`."""

    @setting_values
    @wraps(command)
    def with_config(values: dict[str, Any], origins: dict[str, str], **rest: Any) -> None:
        from qtgvqa.pipeline.config import make_config

        command(config=make_config(values, origins), **rest)

    return with_config
