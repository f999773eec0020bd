"""The outcome of `compare`, as tables and as JSON."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import unit_name
from qtgvqa.pipeline.reports.table import aligned
from qtgvqa.pipeline.runs.manifest import describe_file
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES, Metrics, accuracies
from qtgvqa.pipeline.studies.summary import Difference


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    file: Annotations
    settings: dict[str, list[object]]  # those that differ, with None where a run has no such setting
    metrics: list[Metrics]
    untrained: Metrics
    differences: list[list[Difference]]  # of each later run from the first, on each type and each summary

    def as_dict(self) -> dict[str, Any]:
        columns = [*self.metrics[0]["per_type"], *SUMMARY_NAMES]
        leads = [{name: lead._asdict() for name, lead in zip(columns, row, strict=True)} for row in self.differences]
        return {
            "annotations": describe_file(self.file).model_dump(exclude_defaults=True),
            "settings": self.settings,
            "untrained_clip": self.untrained,
            "runs": [
                {"path": name, "metrics": metrics, "differences": lead}
                for name, metrics, lead in zip(self.names, self.metrics, [None, *leads], strict=True)
            ],
        }

    def __str__(self) -> str:
        parent = os.path.commonpath([Path(name).absolute().parent for name in self.names])
        names = [os.path.relpath(name, parent) for name in self.names]
        types = self.metrics[0]["per_type"]
        labels = [*types, *SUMMARY_NAMES.values()]
        counts = [row["count"] for row in types.values()] + [len(self.file.questions)] * len(SUMMARY_NAMES)
        settings = [[key, *("-" if v is None else str(v) for v in values)] for key, values in self.settings.items()]
        figures = [[f"{value:.1f}" for value in accuracies(metrics)] for metrics in (*self.metrics, self.untrained)]
        leads = [[f"{lead}{'*' if lead.excludes_zero else ' '}" for lead in row] for row in self.differences]
        lines = aligned([["Setting", *names], *settings]) if settings else ["The runs have the same settings."]
        lines += [
            "",
            *aligned(
                [
                    ["Accuracy", "Questions", *names, "Untrained CLIP"],
                    *zip(labels, map("{:,}".format, counts), *figures, strict=True),
                ]
            ),
        ]
        if leads:
            lines += ["", *aligned([[f"Lead over {names[0]}", *names[1:]], *zip(labels, *leads, strict=True)])]
            lines.append(
                f"\nThe 95% intervals cover the choice of test {unit_name(self.file.questions)}s; * marks those that "
                "exclude 0.\nThey do not cover other seeds, as those of `qtgvqa study` do."
            )
        return "\n".join(lines)
