"""A study's tables as Markdown, LaTeX, CSV and HTML. Users' text stays text in each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qtgvqa.pipeline.common.csv_text import csv_bytes
from qtgvqa.pipeline.reports.templates import data_url, render_template
from qtgvqa.pipeline.studies.figures import Chart
from qtgvqa.pipeline.studies.summary import Difference, Line, Summary

_CSV_COLUMNS = "table row source column questions skipped seeds mean sd reference difference low high note".split()
_DIFFERENCES_NOTE = (
    "Points, with 95% intervals that cover the choice of test videos and of seeds; bold where the interval excludes 0. "
    "They do not allow for the number of comparisons."
)
_ONE_SEED_NOTE = (
    "A difference with one seed on either side has no interval and no verdict, since one run does not show how far "
    "seeds differ."
)
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
} | {character: f"\\{character}" for character in "&%$#_{}"}


class Cell(NamedTuple):
    text: str
    is_bold: bool = False
    is_aside: bool = False  # not one of the user's measurements


class Grid(NamedTuple):
    key: str
    title: str
    note: str
    rows: list[list[Cell]]  # the first is the header


def grids(summaries: Sequence[Summary]) -> Iterator[Grid]:
    for summary in summaries:
        header = [Cell(name) for name in ("", "Seeds", *summary.columns)]
        counts = [
            [Cell(text, is_aside=True) for text in (label, "", *map("{:,}".format, values))]
            for label, values in (("Test questions", summary.counts), ("Skipped", summary.skipped))
            if any(values)
        ]
        rows = [_accuracy_row(line, summary) for line in summary.lines]
        note = f"Accuracy in percent: mean \N{PLUS-MINUS SIGN} standard deviation over seeds. {summary.note}".strip()
        yield Grid(summary.key, summary.title, note, [header, *counts, *rows])
        if compared := [line for line in summary.lines if line.differences]:
            references = {line.reference for line in compared}
            title = (
                f"Differences from {references.pop() if len(references) == 1 else 'the same model without guidance'}"
            )
            yield Grid(
                f"{summary.key}-differences",
                title,
                _differences_note(compared),
                [[header[0], *header[2:]], *map(_difference_row, compared)],
            )


def _differences_note(lines: Sequence[Line]) -> str:
    if all(line.lacks_intervals for line in lines):
        return f"Points. {_ONE_SEED_NOTE}"
    if any(line.lacks_intervals for line in lines):
        return f"{_DIFFERENCES_NOTE} {_ONE_SEED_NOTE}"
    return _DIFFERENCES_NOTE


def _accuracy_row(line: Line, summary: Summary) -> list[Cell]:
    label = line.label
    width = len(summary.columns)
    if line.source == "paper":
        label += ", as in the paper" if summary.follows_paper else ", as in the paper (other protocol)"
    spreads = [f" \N{PLUS-MINUS SIGN} {spread:.1f}" for spread in line.spreads] or [""] * width
    values = [f"{mean:.1f}{spread}" for mean, spread in zip(line.means, spreads, strict=False)] or ["failed"] * width
    is_aside = line.source != "measured"
    return [Cell(text, is_aside=is_aside) for text in (label, "" if is_aside else str(line.seeds), *values)]


def _difference_row(line: Line) -> list[Cell]:
    return [Cell(line.label), *map(_difference_cell, line.differences)]


def _difference_cell(difference: Difference) -> Cell:
    return Cell(str(difference).replace("-", "\N{MINUS SIGN}"), difference.excludes_zero)


def as_markdown(summaries: Sequence[Summary], notes: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_<>|&$~]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))

    def show(cell: Cell) -> str:
        mark = "**" if cell.is_bold else "*" if cell.is_aside and cell.text else ""
        return mark + escape(cell.text) + mark

    blocks = [f"> {escape(note)}" for note in notes]
    for grid in grids(summaries):
        rows = [[show(cell) for cell in row] for row in grid.rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        lines = [f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |" for row in rows]
        blocks += [f"## {escape(grid.title)}", "\n".join(lines), escape(grid.note)]
    return "\n\n".join(blocks) + "\n"


def as_latex(summaries: Sequence[Summary], notes: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    def show(cell: Cell) -> str:
        command = r"\textbf" if cell.is_bold else r"\textit" if cell.is_aside else ""
        return f"{command}{{{escape(cell.text)}}}" if command and cell.text else escape(cell.text)

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for grid in grids(summaries):
        header, *rows = (" & ".join(map(show, row)) + r" \\" for row in grid.rows)
        title = re.sub(r"^Table \d+: (.)", lambda match: match[1].upper(), grid.title)  # LaTeX does the numbering
        lines += [
            "",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{escape(title)}. {escape(' '.join([grid.note, *notes]))}}}",
            rf"\label{{tab:{grid.key}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.rows[0]) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def as_csv(summaries: Sequence[Summary]) -> str:
    """A row for each number, unrounded."""
    rows: list[Sequence[object]] = [_CSV_COLUMNS]
    for summary in summaries:
        for line in summary.lines:
            note = f"{summary.note} {_ONE_SEED_NOTE}" if line.lacks_intervals else summary.note
            for at, mean in enumerate(line.means):
                place = summary.key, line.label, line.source, summary.columns[at], summary.counts[at]
                spread = line.spreads[at] if line.spreads else ""
                difference = line.differences[at] if line.differences else ("",) * 3
                measured = summary.skipped[at], line.seeds or "", mean, spread
                rows.append([*place, *measured, line.reference, *difference, note])
    return csv_bytes(rows).decode()


def as_html(
    title: str, summaries: Sequence[Summary], notes: Sequence[str], charts: Sequence[Chart], facts: Mapping[str, str]
) -> str:
    pictures = [(chart.caption, data_url(chart.files["svg"])) for chart in charts]
    return render_template(
        "study.html.jinja", title=title, grids=grids(summaries), notes=notes, charts=pictures, facts=facts
    )
