"""The table of results, as rows and as terminal text."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from qtgvqa.pipeline.datasets.sheets.types import SUTD_TYPES
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES, Metrics, accuracies, chance_summaries


class Row(NamedTuple):
    key: str
    label: str
    questions: int
    accuracy: float
    chance: float
    skipped: int


def type_rows(metrics: Metrics) -> list[Row]:
    # Other data sets use these letters for other things, so they are spelled out only when all six stand together.
    meanings = SUTD_TYPES if metrics["per_type"].keys() == SUTD_TYPES.keys() else {}
    return _rows(metrics["per_type"], meanings)


def group_rows(metrics: Metrics) -> list[Row]:
    """Those of the data set's own scorer, if it has any."""
    return _rows(metrics.get("groups", {}), {})


def _rows(entries: dict[str, Metrics], meanings: dict[str, str]) -> list[Row]:
    return [
        Row(
            name,
            f"{name}  {meanings.get(name, '')}".strip(),
            row["count"],
            row["accuracy"],
            row["chance"],
            row.get("skipped", 0),
        )
        for name, row in entries.items()
    ]


def summary_rows(metrics: Metrics) -> list[Row]:
    total = sum(row["count"] for row in metrics["per_type"].values())
    chances = chance_summaries(metrics)
    return [
        Row(key, label, total, metrics[key], chances[key], metrics.get("skipped", 0))
        for key, label in SUMMARY_NAMES.items()
    ]


def format_table(metrics: Metrics, untrained: Metrics | None = None) -> str:
    """`untrained` are untrained CLIP's metrics on the same questions."""
    has_skipped = "skipped" in metrics
    beside = accuracies(untrained) if untrained else []
    lines = _lines("Type", [type_rows(metrics), summary_rows(metrics)], has_skipped, 1, beside)
    if groups := group_rows(metrics):
        lines += ["", *_lines("Official group", [groups], has_skipped, 2, [])]  # decimals as the set's scorer has them
    if count := metrics.get("skipped_in_training"):
        lines.append(f"Training skipped {count:,} questions.")
    return "\n".join(lines)


def _lines(
    title: str, sections: list[list[Row]], has_skipped: bool, decimals: int, untrained: list[float]
) -> list[str]:
    rows = [row for section in sections for row in section]
    columns = {
        "Questions": [f"{row.questions:,}" for row in rows],
        "Accuracy": [f"{row.accuracy:.{decimals}f}" for row in rows],
        "Chance": [f"{row.chance:.{decimals}f}" for row in rows],
    }
    if untrained:
        columns["Untrained CLIP"] = [f"{accuracy:.{decimals}f}" for accuracy in untrained]
    if has_skipped:
        columns["Skipped"] = [f"{row.skipped:,}" for row in rows]
    figures = zip((row.label for row in rows), *columns.values(), strict=True)
    header, *lines = aligned([[title, *columns], *figures])
    body = iter(lines)
    lines = [header]
    for section in sections:
        lines += ["-" * len(header), *islice(body, len(section))]
    return lines


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Labels to the left, and every other column to the right."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip() for label, *cells in rows]
