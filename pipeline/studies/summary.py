"""A table's numbers: means and spreads over seeds, and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.metrics import SUMMARY_NAMES, chance_summaries, compute_metrics, paired_intervals
from qtgvqa.pipeline.studies import paper
from qtgvqa.pipeline.studies.plan import Table
from qtgvqa.pipeline.studies.runs import Result


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 1e-9 or self.high < -1e-9


@dataclass
class Line:
    """Each list has a value for each column, or is empty."""

    label: str
    source: Literal["measured", "paper", "chance"]
    means: list[float]
    seeds: int = 0
    spreads: list[float] = field(default_factory=list)  # the sample standard deviation
    reference: str = ""
    differences: list[Difference] = field(default_factory=list)


@dataclass
class Summary:
    key: str
    title: str
    columns: list[str]  # the types, the most frequent first; then Avg-acc, IFWAA and EWAA
    counts: list[int]  # test questions
    skipped: list[int]  # those that --skip-missing left out
    lines: list[Line]
    note: str = ""

    @property
    def measured(self) -> list[Line]:
        return [line for line in self.lines if line.source == "measured" and line.seeds]


def summarise(table: Table, results: Mapping[str, Sequence[Result]], test: Annotations, shows_paper: bool) -> Summary:
    """`results` has those of each variant's finished runs."""
    questions = test.questions
    blank = compute_metrics(questions, [0] * len(questions), test.skipped)
    types = blank["per_type"]
    chance = [row["chance"] for row in types.values()] + list(chance_summaries(blank).values())
    lines = [Line("Chance", "chance", chance)]
    for variant in table.variants:
        lines.append(line := Line(variant.label, "measured", [], len(results[variant.name])))
        if line.seeds:
            values = _values(results[variant.name], questions)
            line.means = values.mean(0).tolist()
            line.spreads = values.std(0, ddof=1).tolist() if line.seeds > 1 else []
        if line.seeds and variant.reference and (others := results[variant.reference.name]):
            intervals = paired_intervals(
                questions, *([r["predictions"] for r in rs] for rs in (results[variant.name], others))
            )
            gaps = values.mean(0) - _values(others, questions).mean(0)
            line.reference = variant.reference.label
            line.differences = [Difference(float(gap), *bounds) for gap, bounds in zip(gaps, intervals, strict=True)]
        if shows_paper and variant.name in paper.PRINTED:
            printed = dict(zip(paper.COLUMNS, paper.PRINTED[variant.name], strict=True))
            lines.append(Line(variant.label, "paper", [printed[key] for key in (*types, *SUMMARY_NAMES)]))
    counts = [row["count"] for row in types.values()] + [len(questions)] * len(SUMMARY_NAMES)
    skipped = [row.get("skipped", 0) for row in types.values()] + [len(test.skipped)] * len(SUMMARY_NAMES)
    note = paper.notes({variant.name for variant in table.variants}) if shows_paper else ""
    return Summary(table.key, table.title, [*types, *SUMMARY_NAMES.values()], counts, skipped, lines, note)


def _values(results: Sequence[Result], questions: Sequence[Question]) -> np.ndarray:
    """[seeds, columns]."""
    metrics = [compute_metrics(questions, result["predictions"]) for result in results]
    return np.array(
        [[*(row["accuracy"] for row in m["per_type"].values()), *(m[key] for key in SUMMARY_NAMES)] for m in metrics]
    )
