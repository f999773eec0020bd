"""The report's charts, as SVG."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qtgvqa.pipeline.reports.drawing import COLOURS, line_style, saved, short, style
from qtgvqa.pipeline.runs.folder import Epoch

_SPLITS = {"train": "Training", "val": "Validation", "evaluated": "Evaluated"}
# Working the margins out from every label would take as long as the drawing.
_fixed_margins = mpl.rc_context({"figure.constrained_layout.use": False})


@style
def type_counts_chart(counts: Mapping[str, Mapping[str, int]], types: Sequence[str]) -> bytes:
    """The paper's Figure 3."""
    figure = Figure()
    axes = figure.subplots()
    splits = [split for split in _SPLITS if counts[split]]
    width = 0.8 / len(splits)
    is_crowded = len(types) > 8
    for index, split in enumerate(splits):
        heights = [counts[split].get(name, 0) for name in types]
        bars = axes.bar(
            np.arange(len(types)) + index * width, heights, width, color=COLOURS[index], label=_SPLITS[split]
        )
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=7, padding=2, rotation=90 if is_crowded else 0)
    axes.set_xticks(np.arange(len(types)) + 0.4 - width / 2, [*map(short, types)], rotation=30 if is_crowded else 0)
    axes.set_ylabel("Questions")
    axes.margins(y=0.12)
    figure.legend(loc="outside right upper")
    return saved(figure)


@style
@_fixed_margins
def per_type_chart(history: Sequence[Epoch], types: Sequence[str], quantity: str, label: str, best: int) -> bytes:
    """A line for each type over the epochs, in a panel for each split that records the quantity."""
    figure = Figure()
    splits = [
        split
        for split in ("train", "val")
        if history[0][split] and quantity in next(iter(history[0][split]["per_type"].values()))
    ]
    panels = figure.subplots(1, len(splits), sharey=True, squeeze=False)[0]
    for axes, split in zip(panels, splits, strict=True):
        for index, name in enumerate(types):
            values = [epoch[split]["per_type"].get(name, {}).get(quantity, np.nan) for epoch in history]
            _draw_series(axes, values, index)
        axes.set_title(_SPLITS[split] if len(splits) > 1 else "")
    return _finish(figure, panels, label, [*map(short, types)], best)


@style
@_fixed_margins
def reconstruction_chart(history: Sequence[Epoch], terms: Mapping[str, str], best: int) -> bytes:
    figure = Figure()
    axes = figure.subplots()
    for index, term in enumerate(terms):
        _draw_series(axes, [epoch["train"]["terms"][term] for epoch in history], index)
    return _finish(figure, [axes], "Mean squared error", list(terms.values()), best)


def _draw_series(axes: Axes, values: Sequence[float], index: int) -> None:
    axes.plot(range(1, len(values) + 1), values, **line_style(index, len(values)))


def _finish(figure: Figure, panels: Sequence[Axes], label: str, series: list[str], best: int) -> bytes:
    for axes in panels:
        axes.axvline(best, color="#666666", linestyle=":", linewidth=1)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("Epoch")
    panels[0].set_ylabel(label)
    panels[0].set_ylim(bottom=0)
    legend = figure.legend(panels[0].lines, [*series, "Best epoch"], loc="upper right", ncols=1 + len(series) // 12)
    legend_share = legend.get_window_extent().width / figure.bbox.width
    figure.subplots_adjust(left=0.075, right=0.98 - legend_share, bottom=0.14, top=0.92, wspace=0.06)
    return saved(figure)
