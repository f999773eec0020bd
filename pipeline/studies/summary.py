"""A table's numbers: means and spreads over seeds, and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.scoring.intervals import paired_intervals
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES, accuracies, chance_summaries, compute_metrics
from qtgvqa.pipeline.studies import paper
from qtgvqa.pipeline.studies.plan import ADAPTATIONS, ADAPTED, Table
from qtgvqa.pipeline.studies.protocol import Protocol
from qtgvqa.pipeline.studies.seed_run import Result
from qtgvqa.pipeline.studies.settings import ONE_TYPE_VAL_SHARE


class Difference(NamedTuple):
    value: float
    low: float | None = None  # None where a side has one seed
    high: float | None = None

    @property
    def excludes_zero(self) -> bool:
        if self.low is None or self.high is None:
            return False
        return self.low > 1e-9 or self.high < -1e-9

    def __str__(self) -> str:
        interval = "" if self.low is None else f" [{self.low:z.1f}, {self.high:z.1f}]"
        return f"{self.value:+z.1f}{interval}"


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

    @property
    def lacks_intervals(self) -> bool:
        return any(difference.low is None for difference in self.differences)


@dataclass
class Summary:
    key: str
    title: str
    columns: list[str]  # the types, the most frequent first; then Avg-acc, IFWAA and EWAA
    counts: list[int]  # test questions
    skipped: list[int]  # those that --skip-missing left out
    lines: list[Line]
    note: str  # the protocol, and what else a reader must know of the rows
    follows_paper: bool  # in its protocol

    @property
    def measured(self) -> list[Line]:
        return [line for line in self.lines if line.source == "measured" and line.seeds]


def summarise(
    table: Table, results: Mapping[str, Sequence[Result]], test: Annotations, protocol: Protocol, shows_paper: bool
) -> Summary:
    """`results` has those of each variant's finished runs."""
    questions = protocol.applied_to(test.questions)
    blank = compute_metrics(questions, [0] * len(questions), test.skipped)
    types = blank["per_type"]
    chance = [row["chance"] for row in types.values()] + list(chance_summaries(blank).values())
    lines = [Line("Chance", "chance", chance)]
    for variant in table.variants:
        line = Line(variant.label, "measured", [], len(results[variant.name]))
        lines.append(line)
        if line.seeds:
            values = _values(results[variant.name], questions)
            line.means = values.mean(0).tolist()
            line.spreads = values.std(0, ddof=1).tolist() if line.seeds > 1 else []
        if line.seeds and variant.reference and results[variant.reference.name]:
            line.reference = variant.reference.label
            line.differences = _differences(results[variant.name], results[variant.reference.name], questions)
        if shows_paper and variant.name in paper.PRINTED:
            printed = dict(zip(paper.COLUMNS, paper.PRINTED[variant.name], strict=True))
            label = variant.label.removesuffix(ADAPTED)
            lines.append(Line(label, "paper", [printed[key] for key in (*types, *SUMMARY_NAMES)]))
    counts = [row["count"] for row in types.values()] + [len(questions)] * len(SUMMARY_NAMES)
    skipped = [row.get("skipped", 0) for row in types.values()] + [len(test.skipped)] * len(SUMMARY_NAMES)
    note = _note(table, protocol, has_paper_rows=any(line.source == "paper" for line in lines))
    columns = [*types, *SUMMARY_NAMES.values()]
    return Summary(table.key, table.title, columns, counts, skipped, lines, note, protocol == paper.PROTOCOL)


def _differences(
    results: Sequence[Result], others: Sequence[Result], questions: Sequence[Question]
) -> list[Difference]:
    gaps = (_values(results, questions).mean(0) - _values(others, questions).mean(0)).tolist()
    first, second = ([result["predictions"] for result in side] for side in (results, others))
    intervals = paired_intervals(questions, first, second)
    if intervals is None:
        return [Difference(gap) for gap in gaps]
    return [Difference(gap, *bounds) for gap, bounds in zip(gaps, intervals, strict=True)]


def _note(table: Table, protocol: Protocol, has_paper_rows: bool) -> str:
    sentences = [f"In these runs, {protocol}."]
    if protocol.held_out and any("only_type" in variant.settings for variant in table.variants):
        sentences.append(f"A run on one type holds out {ONE_TYPE_VAL_SHARE:.0%} of that type.")
    if has_paper_rows:
        sentences += [paper.protocol_note(protocol), paper.notes({variant.name for variant in table.variants})]
    sentences.append(table.note)
    sentences += [ADAPTATIONS.get(str(variant.settings["model"]), "") for variant in table.variants]
    return " ".join(sentence for sentence in dict.fromkeys(sentences) if sentence)


def _values(results: Sequence[Result], questions: Sequence[Question]) -> np.ndarray:
    """[seeds, columns]."""
    return np.array([accuracies(compute_metrics(questions, result["predictions"])) for result in results])
