"""A study's figures, at the width of a paper's page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qtgvqa.pipeline.reports.drawing import COLOURS, MAX_TYPES_DRAWN, line_style, saved, short, style
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES
from qtgvqa.pipeline.studies.seed_run import Result
from qtgvqa.pipeline.studies.summary import Summary

KEYS = ("figure-4", "figure-5", "figure-e1", "differences")
_WIDTH = 7  # inches
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
_SUMMARIES = len(SUMMARY_NAMES)


class Chart(NamedTuple):
    key: str
    caption: str
    files: dict[str, bytes]  # by format


@style
def draw(summaries: Sequence[Summary], results: Mapping[str, Sequence[Result]]) -> list[Chart]:
    return [
        Chart(key, caption, {suffix: saved(figure, suffix) for suffix in ("pdf", "png", "svg")})
        for key, caption, figure in _figures({summary.key: summary for summary in summaries}, results)
    ]


def _figures(
    summaries: Mapping[str, Summary], results: Mapping[str, Sequence[Result]]
) -> Iterator[tuple[str, str, Figure]]:
    if "table-2" in summaries and results["qtg"] and results["qtg-no-type-guidance"]:
        caption = "Figure 4: training loss by type. Lines are means over seeds, and bands their range."
        yield "figure-4", caption, _losses({"Without": results["qtg-no-type-guidance"], "With": results["qtg"]})
    if (table := summaries.get("table-5")) and any(line.differences for line in table.lines):
        yield "figure-5", "Figure 5: accuracy on each type after training on one.", _heat_map(table)
        caption = (
            "Figure E.1: training on one type, against training on all. Whiskers are one standard deviation over seeds."
        )
        yield "figure-e1", caption, _bars(table)
    elif any(line.differences for summary in summaries.values() for line in summary.lines):
        caption = (
            "Differences from the reference. Lines are 95% intervals over test videos and seeds; "
            "a difference with one seed on either side has none."
        )
        yield "differences", caption, _differences(list(summaries.values()))


def _losses(panels: Mapping[str, Sequence[Result]]) -> Figure:
    figure = Figure(figsize=(_WIDTH, 2.6))
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, results) in zip(all_axes, panels.items(), strict=True):
        names = list(results[0]["training_loss"])[:MAX_TYPES_DRAWN]
        for index, name in enumerate(names):
            losses = np.array([result["training_loss"][name] for result in results])  # [seeds, epochs]
            epochs = np.arange(losses.shape[1]) + 1
            [line] = axes.plot(epochs, losses.mean(0), **line_style(index, len(epochs)))
            axes.fill_between(epochs, losses.min(0), losses.max(0), color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set(title=f"{title} type guidance", xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    all_axes[0].set(ylabel="Hinge loss", ylim=(0, None))
    figure.legend(all_axes[0].lines, map(short, names), loc="outside right upper")
    return figure


def _drawn_columns(summary: Summary) -> list[int]:
    types = len(summary.columns) - _SUMMARIES
    return [*range(min(types, MAX_TYPES_DRAWN)), *range(types, types + _SUMMARIES)]


def _heat_map(summary: Summary) -> Figure:
    lines = summary.measured[: MAX_TYPES_DRAWN + 1]
    columns = _drawn_columns(summary)
    values = np.array([line.means for line in lines])[:, columns]
    figure = Figure(figsize=(min(_WIDTH, 2.2 + 0.6 * len(columns)), 1 + 0.38 * len(lines)))
    axes = figure.subplots()
    mesh = axes.pcolormesh(values, cmap="Blues", edgecolors="white", linewidth=1)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > values.min() + 0.6 * np.ptp(values) else "black"
        size = 8 if len(columns) < 13 else 5
        axes.text(column + 0.5, row + 0.5, f"{value:.1f}", ha="center", va="center", color=colour, size=size)
    axes.axvline(len(columns) - _SUMMARIES, color="white", linewidth=5)
    axes.set_xticks(np.arange(len(columns)) + 0.5, [short(summary.columns[at]) for at in columns], **_SLANTED)
    axes.set_yticks(np.arange(len(lines)) + 0.5, [short(line.label) for line in lines])
    axes.set(xlabel="Tested on", ylabel="Trained on", frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.invert_yaxis()
    figure.colorbar(mesh, label="Accuracy (%)")
    return figure


def _bars(summary: Summary) -> Figure:
    full, *lines = summary.measured[: MAX_TYPES_DRAWN + 1]
    columns = _drawn_columns(summary)
    across = min(len(lines), 3 if len(columns) < 11 else 2)
    down = -(-len(lines) // across)
    figure = Figure(figsize=(_WIDTH, 0.4 + 2 * down))
    panels = figure.subplots(down, across, sharey=True, squeeze=False)
    places = np.arange(len(columns))
    for axes, line in zip(panels.flat, lines, strict=False):
        spreads = np.take(line.spreads, columns) if line.spreads else None
        bars = axes.bar(
            places, np.take(line.means, columns), yerr=spreads, color=COLOURS[5], error_kw={"linewidth": 0.8}
        )
        marks = [
            axes.hlines(np.take(other.means, columns), places - 0.45, places + 0.45, colour, dashes)
            for other, colour, dashes in ((full, COLOURS[3], "solid"), (summary.lines[0], "#444444", "dotted"))
        ]
        axes.set_xticks(places, [short(summary.columns[at]) for at in columns], size=7, **_SLANTED)
        axes.set(title=short(line.label), ylim=(0, 100))
    for axes in panels.flat[len(lines) :]:
        axes.remove()
    for axes in panels[:, 0]:
        axes.set_ylabel("Accuracy (%)")
    figure.legend(
        [bars, *marks], ["Trained on one type", "Trained on all", "Chance"], loc="outside upper center", ncols=3
    )
    return figure


def _differences(summaries: Sequence[Summary]) -> Figure:
    lines = [line for summary in summaries for line in summary.lines if line.differences]
    figure = Figure(figsize=(_WIDTH, 0.9 + 0.22 * len(lines)))
    panels = figure.subplots(1, _SUMMARIES, sharex=True, sharey=True)
    for at, (axes, name) in enumerate(zip(panels, SUMMARY_NAMES.values(), strict=True), -_SUMMARIES):
        axes.axvline(0, color="#666666", linewidth=0.8)
        for row, line in enumerate(lines):
            value, low, high = line.differences[at]
            if not line.lacks_intervals:
                axes.plot([low, high], [row, row], color=COLOURS[0], linewidth=1.2)
            fill = "white" if line.lacks_intervals else COLOURS[0]
            axes.plot(value, row, "o", color=COLOURS[0], markerfacecolor=fill, markersize=3.5)
        axes.set_title(name)
    labels = [short(line.label, 32) + (" (one seed, no interval)" if line.lacks_intervals else "") for line in lines]
    panels[0].set_yticks(range(len(lines)), labels)
    panels[0].set_ylim(len(lines) - 0.4, -0.6)
    references = {line.reference for line in lines}
    panels[1].set_xlabel(
        f"Points above {short(references.pop(), 32) if len(references) == 1 else 'the same model without guidance'}"
    )
    return figure
