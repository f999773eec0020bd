"""What can be refused before the first stage starts, or waits in a queue."""

from typing import Any

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.datasets.annotations import read_all_annotations, read_annotations, read_training_files
from qtgvqa.pipeline.errors import InputError


def check_stages(stages: dict[str, dict[str, Any]], awaits_others: bool = False) -> None:
    """Takes each stage's options, by its name. With `awaits_others`, the cache and the run may not be there yet."""
    extraction, training, evaluation = (stages.get(name) for name in ("extract", "train", "eval"))
    if extraction and not (
        awaits_others
        or extraction["videos"].is_dir()
        or (extraction["cache"].is_dir() and FeatureCache(extraction["cache"]).videos)
    ):
        raise InputError(f"{extraction['videos']}: no such folder")
    if extraction:
        read_all_annotations(extraction["annotations"])
    if training:
        _check_training(training, has_cache=not (extraction or awaits_others))
    if evaluation:
        _check_evaluation(evaluation, has_run=not (training or awaits_others))


def _check_training(options: dict[str, Any], has_cache: bool) -> None:
    from qtgvqa.pipeline.training.coverage import covered
    from qtgvqa.pipeline.training.migrations import with_defaults_of_its_time
    from qtgvqa.pipeline.training.resuming import age_to_train_as, require_same_settings
    from qtgvqa.pipeline.training.run_folder import RunFolder

    folder = RunFolder(options["run"])
    age = age_to_train_as(folder, options["overwrite"])
    config = with_defaults_of_its_time(options["config"], age)
    if not options["overwrite"]:
        require_same_settings(folder, config)
    for file in read_training_files(options["annotations"], options["val"]):
        file.require_answers("training")
        if has_cache:
            covered(file.under_rules(age.rules), FeatureCache(options["cache"]), config.reads, options["skip_missing"])


def _check_evaluation(options: dict[str, Any], has_run: bool) -> None:
    from qtgvqa.pipeline.evaluate import require_room_for_results
    from qtgvqa.pipeline.training.coverage import covered
    from qtgvqa.pipeline.training.finished_run import FinishedRun

    file = read_annotations(options["annotations"], "test")
    require_room_for_results(options["run"], options["out"] or options["run"], file)
    if has_run:
        run = FinishedRun(options["run"], options["model"])
        covered(run.asking(file), FeatureCache(options["cache"]), run.config.reads, options["skip_missing"])
