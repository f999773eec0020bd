"""The ask command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qtgvqa.pipeline.cli import options
from qtgvqa.pipeline.cli.options import FILE, PRECISION, QUESTIONS, RUN
from qtgvqa.pipeline.common.errors import WorkFailedError

if TYPE_CHECKING:
    from qtgvqa.pipeline.reports.answers import AnswerRow


@click.command("ask")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--run", type=RUN, help="A finished run's folder, or an exported file.  [default: untrained CLIP]")
@click.option("--question")
@click.option("--option", "choices", multiple=True, help="Give at least two with --question.")
@click.option("--questions", type=QUESTIONS, help="Without a video column, each of these is put to every video.")
@options.column
@click.option("--type", "type_name", metavar="NAME", help="[default: predicted from the question]")
@click.option("--segment", type=(float, float), metavar="START END", help="Only these seconds of each video.")
@click.option("--strip", type=FILE, help="For one answer: save a picture of the clips, and of how much each mattered.")
@click.option("--out", type=FILE, metavar="FILE.csv", help="Write the answers here, one in each row.")
@options.as_json
@options.skip_missing
@options.device
@click.option("--precision", type=PRECISION, default="auto", show_default=True, help="CLIP's.")
@options.weights
@options.own_model
def ask_command(paths: tuple[Path, ...], out: Path | None, as_json: bool, **given: Any) -> None:
    """Answer questions about videos, or about all the videos in folders."""
    from qtgvqa.pipeline.common.console import say, show_failures
    from qtgvqa.pipeline.datasets.inquiry import is_one_video
    from qtgvqa.pipeline.reports.answers import require_room, write_answers

    typed = given["question"], given["choices"], given["type_name"]
    if any(typed) == bool(given["questions"]) or (any(typed) and not given["question"]):
        raise click.UsageError("Give either --question with its --option and --type, or --questions FILE.")
    is_single = len(paths) == 1 and is_one_video(paths[0]) and not (given["questions"] or out)
    if given["strip"] and not is_single:
        raise click.UsageError("--strip is for one question about one video, without --out.")
    if out:
        require_room(out)

    from qtgvqa.pipeline.ask import Answerer, Answers

    answerer = Answerer(**{name: given[name] for name in ("run", "device", "precision", "weights", "model")})
    if is_single:
        answer = answerer.ask(paths[0], *typed, segment=given["segment"], strip=given["strip"])
        click.echo(json.dumps(answer.as_dict(), indent=2) if as_json else answer)
        return
    questions = given["questions"] or [answerer.question(*typed)]
    answers = Answers()
    try:
        answerer.ask_all(paths, questions, columns=given["columns"], segment=given["segment"], into=answers)
    except BaseException as stop:
        if out and answers.rows:
            partial = out.with_stem(f"{out.stem}-partial")
            write_answers(partial, answers.rows)
            say(f"The {len(answers.rows):,} answers so far are in {partial}.")
        if isinstance(stop, KeyboardInterrupt):
            raise WorkFailedError("stopped before all videos were answered") from stop
        raise
    if out:
        write_answers(out, answers.rows)
    _show(answers.rows, out, as_json)
    show_failures(answers.failures, given["skip_missing"])


def _show(rows: "list[AnswerRow]", out: Path | None, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps([row.as_dict() for row in rows], indent=2))
    elif out:
        click.echo(f"{out} holds {len(rows):,} answers about {len({row.video for row in rows}):,} videos.")
    else:
        click.echo("\n".join(map(str, rows)))
