"""What each stage has done, in words for the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from qtgvqa.pipeline.extraction.plan import Extraction
from qtgvqa.pipeline.reports.table import format_table

if TYPE_CHECKING:
    from qtgvqa.pipeline.evaluate import Evaluation
    from qtgvqa.pipeline.runs.folder import Epoch


def extraction_outcome(result: Extraction, cache: Path) -> str:
    lines = [f"Videos: {result.new_videos:,} embedded, {result.cached_videos:,} already in {cache}."]
    if result.new_tiles:
        lines.append(f"Tiles: {result.new_tiles:,} embedded.")
    if result.new_sentences or result.cached_sentences:
        lines.append(f"Sentences: {result.new_sentences:,} embedded, {result.cached_sentences:,} already there.")
        if result.cut_sentences:
            lines.append(
                f"Too long for the text tower: {result.cut_sentences:,} sentences. {result.shortened_questions:,} "
                f"questions are shortened to make room, and {result.cut_options:,} options do not fit even alone."
            )
        lines.append(f"Statements: {result.fallback_share:.1f}% fall back to the question followed by the option.")
    return "\n".join(lines)


def training_outcome(best: "Epoch", run: Path) -> str:
    choice = f"validation Avg-acc {best['val']['avg_acc']:.1f}" if best["val"] else "the last, with no validation"
    return f"Best epoch: {best['epoch']} ({choice}). The run is in {run}."


def evaluation_outcome(result: "Evaluation") -> str:
    if result.metrics and result.calibration:
        error, before = result.calibration["calibration_error"], result.calibration["uncalibrated_error"]
        scaling = f"{before:.1f} before calibration" if result.calibration["temperature"] else "not calibrated"
        lines = [
            format_table(result.metrics, result.untrained),
            f"Calibration error: {error:.1f} points ({scaling}).\n",
        ]
    else:
        lines = ["The file has no answers, so there are no metrics."]
    lines += [f"{label + ':':<15}{path}" for label, path in result.files.items()]
    return "\n".join(lines)
