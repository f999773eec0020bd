"""report.html: one page that needs no other file."""

from collections import Counter
from collections.abc import Sequence

from numpy.typing import NDArray

from qtgvqa.pipeline.common.hardware import mixed_precision_name
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import Question, group_numbers, unit_name
from qtgvqa.pipeline.exam import Sitting
from qtgvqa.pipeline.reports.charts import per_type_chart, reconstruction_chart, type_counts_chart
from qtgvqa.pipeline.reports.drawing import MAX_TYPES_DRAWN
from qtgvqa.pipeline.reports.table import group_rows, summary_rows, type_rows
from qtgvqa.pipeline.reports.templates import data_url, render_template
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.scoring.intervals import FEWEST_VIDEOS, RESAMPLES, bootstrap_intervals
from qtgvqa.pipeline.scoring.metrics import Metrics

_MISTAKES_SHOWN = 20
_RECONSTRUCTION_TERMS = {
    "next_frame": "Next frame",
    "copy_previous_frame": "Copying the previous frame",
    "masked_frames": "Masked frames",
}


def render_report(
    annotations: Annotations,
    run: FinishedRun,
    sitting: Sitting,
    metrics: Metrics,
    untrained: Metrics,  # untrained CLIP's
    calibration: Metrics,
    caveats: Sequence[str],
) -> str:
    questions = annotations.questions
    manifest = run.manifest
    device = sitting.questions.device
    summary_intervals, type_intervals = bootstrap_intervals(questions, sitting.predictions)
    all_types = list(dict.fromkeys([*manifest.types, *metrics["per_type"]]))
    charts = _training_charts(run, questions, all_types, sitting.epoch) if run.history else {}
    mistakes = _mistakes(questions, sitting.scores)
    return render_template(
        "report.html.jinja",
        title=f"{manifest.model_name} on {annotations.path.name}",
        annotations=annotations,
        video_count=len({question.footage for question in questions}),
        manifest=manifest,
        best_epoch=sitting.epoch,
        unit=unit_name(questions),
        unit_count=int(group_numbers(questions).max()) + 1,
        fewest_units=FEWEST_VIDEOS,
        calibration=calibration,
        groups=group_rows(metrics),
        caveats=caveats,
        hardware=f"{device}, {mixed_precision_name(device, sitting.precision)}",
        run=run.describe(),
        types=[
            (row, type_intervals[row.key], untrained["per_type"][row.key]["accuracy"]) for row in type_rows(metrics)
        ],
        summaries=[(row, summary_intervals[row.key], untrained[row.key]) for row in summary_rows(metrics)],
        resamples=RESAMPLES,
        types_not_drawn=max(0, len(all_types) - MAX_TYPES_DRAWN),
        charts={name: data_url(svg) for name, svg in charts.items()},
        mistake_count=len(mistakes),
        mistakes=mistakes[:_MISTAKES_SHOWN],
    )


def _training_charts(run: FinishedRun, questions: Sequence[Question], types: list[str], best: int) -> dict[str, bytes]:
    history = run.history
    counts = run.manifest.type_counts.model_dump() | {"evaluated": Counter(question.type for question in questions)}
    trained_types = run.manifest.types[:MAX_TYPES_DRAWN]
    charts = {
        "counts": type_counts_chart(counts, types[:MAX_TYPES_DRAWN]),
        "loss": per_type_chart(history, trained_types, "loss", "Loss", best),
        "accuracy": per_type_chart(history, trained_types, "accuracy", "Accuracy (%)", best),
    }
    if "weight" in history[0]["train"]["per_type"][trained_types[0]]:
        charts["weights"] = per_type_chart(history, trained_types, "weight", "Weight", best)
    if terms := {term: label for term, label in _RECONSTRUCTION_TERMS.items() if term in history[0]["train"]["terms"]}:
        charts["reconstruction"] = reconstruction_chart(history, terms, best)
    return charts


def _mistakes(questions: Sequence[Question], scores: NDArray) -> list[tuple[Question, int, float]]:
    """Each wrongly answered question, the option chosen, and its lead over the right one; the largest lead first."""
    mistakes = [
        (question, chosen, float(row[chosen] - row[question.target]))
        for question, row, chosen in zip(questions, scores, scores.argmax(1).tolist(), strict=True)
        if not question.is_right(chosen)
    ]
    return sorted(mistakes, key=lambda mistake: -mistake[2])
