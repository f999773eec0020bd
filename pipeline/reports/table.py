"""The table of results, as rows and as terminal text."""

from typing import NamedTuple

from qtgvqa.pipeline.datasets.types import SUTD_TYPES
from qtgvqa.pipeline.metrics import SUMMARY_NAMES, Metrics, chance_summaries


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
    total, chances = sum(row["count"] for row in metrics["per_type"].values()), chance_summaries(metrics)
    return [
        Row(key, label, total, metrics[key], chances[key], metrics.get("skipped", 0))
        for key, label in SUMMARY_NAMES.items()
    ]


def format_table(metrics: Metrics) -> str:
    has_skipped = "skipped" in metrics
    lines = _lines("Type", [type_rows(metrics), summary_rows(metrics)], has_skipped, decimals=1)
    if groups := group_rows(metrics):
        lines += ["", *_lines("Official group", [groups], has_skipped, decimals=2)]  # as the set's scorer prints them
    if count := metrics.get("skipped_in_training"):
        lines.append(f"Training skipped {count:,} questions.")
    return "\n".join(lines)


def _lines(title: str, sections: list[list[Row]], has_skipped: bool, decimals: int) -> list[str]:
    width = max(len(title), *(len(row.label) for rows in sections for row in rows))
    lines = [f"{title:<{width}}  Questions  Accuracy  Chance" + "  Skipped" * has_skipped]
    for rows in sections:
        lines.append("-" * len(lines[0]))
        lines += [
            f"{row.label:<{width}}  {row.questions:9,}  {row.accuracy:8.{decimals}f}  {row.chance:6.{decimals}f}"
            + f"  {row.skipped:7,}" * has_skipped
            for row in rows
        ]
    return lines
