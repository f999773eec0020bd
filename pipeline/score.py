"""The metrics of a predictions file from anywhere."""

from pathlib import Path
from typing import Any

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.datasets.annotations import NamedColumns
from qtgvqa.pipeline.datasets.matching import read_predictions
from qtgvqa.pipeline.datasets.question import Manner
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.sheets.split_column import split_named
from qtgvqa.pipeline.datasets.splits import with_test_rows
from qtgvqa.pipeline.runs.results import EVALUATION, ResultFiles
from qtgvqa.pipeline.scoring.metrics import Metrics, file_metrics


def score(
    annotations: Path, predictions: Path, *, columns: NamedColumns | None = None, skip_missing: bool = False
) -> Metrics:
    """The same object as metrics.json. `skip_missing` leaves out, and counts, the questions without a prediction."""
    evaluation = _evaluation_of(predictions)
    file = read_annotations(
        annotations, columns=columns, usual_columns=evaluation.get("annotations", {}).get("columns")
    )
    if evaluation.get("scores_blanks"):
        file = file.asked_as(Manner(scores_blanks=True))
    if tested := set(evaluation.get("test_videos", ())):
        file = with_test_rows(file, lambda question: question.source in tested)
    by_record = read_predictions(predictions, file, skip_missing)
    any_record = next(iter(by_record))  # all are of one split
    if split := split_named(file.marks.get(any_record, "")):
        file = file.for_split(split)
    say(file.column_summary)
    file.require_answers("scoring")
    file = file.keeping(lambda question: question.record_id in by_record)
    say(*file.caveats)
    chosen = [by_record[question.record_id] for question in file.questions]
    if blank := sum(not question.options[index] for question, index in zip(file.questions, chosen, strict=True)):
        say(f"{blank:,} predictions point at a blank option, and count as wrong.")
    return file_metrics(file, chosen)


def _evaluation_of(predictions: Path) -> dict[str, Any]:
    """The record of how `eval` made them. Empty if they are from elsewhere."""
    record = ResultFiles(predictions.parent, EVALUATION).record()
    return record if predictions.name in record.get("files", ()) else {}
