"""The look that all charts share."""

import io
import warnings
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

MAX_TYPES_DRAWN = 16

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999")
style = mpl.rc_context(
    {
        "axes.axisbelow": True,
        "axes.titlesize": 9,
        "axes.grid": True,
        "axes.grid.axis": "y",
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.constrained_layout.use": True,
        "figure.figsize": (9, 3),
        "font.size": 9,
        "grid.color": "#e4e4e4",
        "legend.frameon": False,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "savefig.dpi": 300,
        "svg.fonttype": "none",
        "svg.hashsalt": "qtgvqa",
        "text.parse_math": False,  # a type may hold dollar signs
    }
)


def line_style(index: int, points: int) -> dict[str, Any]:
    dashes, colour = divmod(index, len(COLOURS))
    return {
        "color": COLOURS[colour],
        "linestyle": "--" if dashes else "-",
        "marker": "o" if points <= 5 else "",
        "linewidth": 1.5,
    }


def short(name: str, length: int = 20) -> str:
    name = "".join(filter(str.isprintable, name))  # XML forbids control characters
    return name if len(name) <= length else name[: length - 1] + "…"


def saved(figure: Figure, suffix: str = "svg") -> bytes:
    """Without a date, so that the same numbers give the same file."""
    buffer = io.BytesIO()
    dropped = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("CreationDate",), "png": ()}[suffix]
    with warnings.catch_warnings():
        if suffix == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(buffer, format=suffix, metadata=dict.fromkeys(dropped))
    return buffer.getvalue()
