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
    return [
        Row(
            name,
            f"{name}  {meanings.get(name, '')}".strip(),
            row["count"],
            row["accuracy"],
            row["chance"],
            row.get("skipped", 0),
        )
        for name, row in metrics["per_type"].items()
    ]


def summary_rows(metrics: Metrics) -> list[Row]:
    total, chances = sum(row["count"] for row in metrics["per_type"].values()), chance_summaries(metrics)
    return [
        Row(key, label, total, metrics[key], chances[key], metrics.get("skipped", 0))
        for key, label in SUMMARY_NAMES.items()
    ]


def format_table(metrics: Metrics) -> str:
    groups = type_rows(metrics), summary_rows(metrics)
    has_skipped = "skipped" in metrics
    width = max(len(row.label) for rows in groups for row in rows)
    lines = [f"{'Type':<{width}}  Questions  Accuracy  Chance" + "  Skipped" * has_skipped]
    for rows in groups:
        lines.append("-" * len(lines[0]))
        lines += [
            f"{row.label:<{width}}  {row.questions:9,}  {row.accuracy:8.1f}  {row.chance:6.1f}"
            + f"  {row.skipped:7,}" * has_skipped
            for row in rows
        ]
    if count := metrics.get("skipped_in_training"):
        lines.append(f"Training skipped {count:,} questions.")
    return "\n".join(lines)
