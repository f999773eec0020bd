"""Sets finished runs side by side, on the same questions."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations, NamedColumns
from qtgvqa.pipeline.datasets.identity import identified
from qtgvqa.pipeline.datasets.matching import read_predictions
from qtgvqa.pipeline.datasets.predictions import PREDICTIONS_FILE
from qtgvqa.pipeline.exam import Exam, footage_digest, read_test_rows
from qtgvqa.pipeline.runs.finished import FinishedRun, open_finished
from qtgvqa.pipeline.runs.folder import METRICS
from qtgvqa.pipeline.scoring.intervals import lead_intervals
from qtgvqa.pipeline.scoring.metrics import Metrics, accuracies, file_metrics
from qtgvqa.pipeline.studies.comparison import Comparison
from qtgvqa.pipeline.studies.summary import Difference


class _Answers(NamedTuple):
    file: Annotations
    predictions: list[int]
    untrained: Metrics
    caveats: list[str]
    footage: str | None  # a digest, which evaluations before version 0.5 lack


def compare(
    runs: Sequence[Path],
    annotations: Path | None = None,
    cache_folder: Path | None = None,
    *,
    columns: NamedColumns | None = None,
    models: Collection[str] = (),
    device: str = "auto",
    weights: Path | None = None,
    skip_missing: bool = False,
) -> Comparison:
    """A run's stored predictions are used where they are for these questions. Nothing is written."""
    opened = [_opened(path, models) for path in runs]
    if annotations is None:
        annotations, columns, cache_folder = _last_evaluation(opened, columns, cache_folder)
    open_cache: Callable[[Path], FeatureCache] = cache(FeatureCache)
    answers: list[_Answers] = []
    for run in opened:
        # Runs may differ in their features, and then each needs the cache that it was trained from.
        places = [cache_folder, *(Path(own.manifest.cache.path) for own in (run, *opened) if own.folder)]
        caches = (open_cache(place) for place in places if place and place.is_dir())
        features = next((found for found in caches if found.fingerprint == run.manifest.cache.fingerprint), None)
        file = read_test_rows(run, annotations, columns, features)
        file.require_answers("a comparison")
        own = _stored_answers(run, file, features, skip_missing)
        if not own and features:
            own = _new_answers(Exam(run, file, features, skip_missing), device, weights)
        if not own:
            raise InputError(
                f"{run.name} has not answered {annotations}. Name a cache with its kind of features: --cache DIR."
            )
        if not (features or answers):
            say("Without a cache, copies of a video count as different videos, which may narrow the intervals.")
        answers.append(own)
        _require_same_questions(opened[0], answers[0].file, run, own.file)
        say(*(f"{run.name}: {caveat}" for caveat in own.caveats))
        if own.footage != answers[0].footage:
            say(f"{run.name}: its test videos are not the same files as those of {opened[0].name}.")

    first = answers[0]
    metrics = [file_metrics(own.file, own.predictions) for own in answers]
    differences = []
    for own, own_metrics in zip(answers[1:], metrics[1:], strict=True):
        intervals = lead_intervals(first.file.questions, own.predictions, first.predictions)
        columns_of_both = zip(accuracies(own_metrics), accuracies(metrics[0]), intervals, strict=True)
        differences.append([Difference(value - base, *bounds) for value, base, bounds in columns_of_both])
    names = [run.name for run in opened]
    return Comparison(names, first.file, _differing_settings(opened), metrics, first.untrained, differences)


def _opened(path: Path, confirmed_models: Collection[str]) -> FinishedRun:
    name = open_finished(path).read_manifest().model_name
    return FinishedRun.open(path, name if name in confirmed_models else None)


def _last_evaluation(
    runs: Sequence[FinishedRun], columns: NamedColumns | None, cache_folder: Path | None
) -> tuple[Path, NamedColumns | None, Path | None]:
    """The file, the columns and the cache of the first run that has one, unless others are given."""
    for run in runs:
        record = run.folder.results.record() if run.folder else {}
        if file := record.get("annotations"):
            if not Path(file["path"]).exists():
                raise InputError(f"{run.name} was evaluated on {file['path']}, which is gone. Give --annotations FILE.")
            used_cache = Path(record["cache"]) if "cache" in record else None
            return Path(file["path"]), columns or file.get("columns"), cache_folder or used_cache
    raise InputError("none of these runs has been evaluated. Name the questions with --data, or with --annotations.")


def _new_answers(exam: Exam, device: str, weights: Path | None) -> _Answers:
    sitting = exam.sit(device, None, weights)
    untrained = exam.untrained_metrics(sitting.questions.device)
    return _Answers(exam.file, sitting.predictions, untrained, exam.caveats, footage_digest(exam.file))


def _stored_answers(
    run: FinishedRun, file: Annotations, features: FeatureCache | None, skip_missing: bool
) -> _Answers | None:
    if not run.folder:
        return None
    record = run.folder.results.record()
    is_of_file = record.get("annotations", {}).get("sha256") == file.sha256
    has_same_columns = record.get("annotations", {}).get("columns", {}) == file.named_columns
    if not (is_of_file and has_same_columns and record["run"]["checkpoint_sha256"] == run.weights_file.sha256):
        return None
    chosen = read_predictions(run.folder.path / PREDICTIONS_FILE, file, skip_missing=True)
    file = file.keeping(lambda question: question.record_id in chosen)
    has_skipped_videos_now = features and any(question.video in features.videos for question in file.skipped)
    if file.skipped and (has_skipped_videos_now or not skip_missing):
        return None
    if features:
        file = replace(file, questions=identified(file.questions, features))
        if footage_digest(file) != record.get("footage"):
            return None
    predictions = [chosen[question.record_id] for question in file.questions]
    try:
        stored = json.loads((run.folder.path / METRICS).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    own = file_metrics(file, predictions)
    if any(stored.get(key) != value for key, value in own.items()):  # a file was edited, or is from an older release
        return None
    return _Answers(file, predictions, stored["untrained_clip"], record.get("caveats", []), record.get("footage"))


def _require_same_questions(first: FinishedRun, theirs: Annotations, run: FinishedRun, own: Annotations) -> None:
    def content(file: Annotations) -> list[object]:
        return [(q.record_id, q.video, q.text, q.options, q.answer, q.type) for q in file.questions]

    if content(own) != content(theirs):
        raise InputError(
            f"{first.name} and {run.name} are tested on different questions of {own.path} ({len(theirs.questions):,} "
            f"and {len(own.questions):,}), so they cannot be compared. Their splits, columns or skipped videos differ."
        )


def _differing_settings(runs: Sequence[FinishedRun]) -> dict[str, list[object]]:
    """A setting that only one model has is no difference."""
    described = []
    for run in runs:
        manifest = run.manifest
        facts = run.config.as_flat_dict() | {
            f"features.{key}": _brief(value) for key, value in manifest.cache.fingerprint.items()
        }
        facts["statement rules"] = manifest.statement_rules
        facts["training file"] = _brief(manifest.annotations.sha256)
        facts["training questions"] = manifest.question_counts[0]
        facts["started from"] = manifest.init_from.path if manifest.init_from else "nothing"
        described.append(facts)
    keys = dict.fromkeys(key for facts in described for key in facts)
    differing = [key for key in keys if len({facts[key] for facts in described if key in facts}) > 1]
    return {key: [facts.get(key) for facts in described] for key in differing}


def _brief(value: object) -> object:
    """Of a SHA-256, its start."""
    return value[:12] if isinstance(value, str) and len(value) == 64 else value
