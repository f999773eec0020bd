"""Stage two: trains a model from the cache into a run folder, or goes on where that run stopped."""

from pathlib import Path

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import write_atomically
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import choose_device, explaining_lack_of_memory
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import NamedColumns, read_annotations
from qtgvqa.pipeline.datasets.question import Question, unit_name
from qtgvqa.pipeline.datasets.split_record import format_split
from qtgvqa.pipeline.reports.overview import overview
from qtgvqa.pipeline.runs.caveats import EARLIER_RUN, overlap_caveats
from qtgvqa.pipeline.runs.finished import FinishedRun
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder
from qtgvqa.pipeline.runs.loading import build_model, require_restorable
from qtgvqa.pipeline.runs.manifest import HeldOut, Manifest, describe_questions, describe_run
from qtgvqa.pipeline.runs.migrations import TODAY, Age
from qtgvqa.pipeline.runs.sameness import require_same_features, require_same_input
from qtgvqa.pipeline.training.epochs import best_epoch, run_epochs, start_or_resume
from qtgvqa.pipeline.training.fine_tuning import inherited_settings, open_earlier, start_from
from qtgvqa.pipeline.training.inference_fit import fit_for_inference
from qtgvqa.pipeline.training.material import Parts, read_material
from qtgvqa.pipeline.training.trainer import Trainer


@explaining_lack_of_memory("Lower the batch size with --set batch_size=N")
def train(
    annotations: Path,
    cache: Path,
    run: Path,
    config: Config | None = None,
    *,
    val: Path | None = None,
    test: Path | None = None,
    columns: NamedColumns | None = None,
    init_from: Path | None = None,
    device: str = "auto",
    weights: Path | None = None,
    overwrite: bool = False,
    skip_missing: bool = False,
    shows_overview: bool = True,
    age: Age = TODAY,
) -> Epoch:
    """Returns the best epoch's entry in the history. `age` is for a study's new runs.

    `test` serves the overview. If it is the training file itself, a part of that is held out for testing.
    """
    folder = RunFolder(run)
    config = config or make_config(inherited_settings(init_from) if init_from else {})
    material = read_material(annotations, config, folder, val, test, columns, overwrite, age)
    config, settings = material.config, material.config.training
    feature_cache = FeatureCache(cache)
    earlier = open_earlier(init_from, run, config) if init_from else None
    if earlier:
        earlier.require_same_features(feature_cache)
    parts = material.divide(feature_cache, skip_missing)
    for file in parts.files:
        say(file.column_summary, *file.caveats)

    features = Features(parts.train + parts.val, feature_cache, choose_device(device), config.reads)
    manifest = describe_run(config, parts.files, (parts.train, parts.val), feature_cache, features)
    manifest.holds_out_test = material.holds_out_test
    manifest.init_from = earlier.weights_file if earlier else None
    trained_on = QuestionSet(parts.train, features, manifest.types)
    held_out = QuestionSet(parts.val, features, manifest.types) if parts.val else None
    model = build_model(config, manifest, weights)

    if material.resumed and folder.has_finished(settings.epochs):
        require_same_features(folder, manifest)
        say(f"{run} is already finished. A larger --epochs would go on with it.")
        if not folder.inference.exists():
            with folder.locked():
                fit_for_inference(model, folder, trained_on, held_out, settings)
        return best_epoch(folder.read_history(), settings.late_margin)

    if earlier and not material.resumed:
        start_from(earlier, model, manifest, weights)
    trainer = Trainer(model, settings, trained_on, manifest.types)
    with folder.locked():
        folder.remove_unfinished_files()
        if overwrite:
            folder.delete_run_once()
        if folder.has_progress:  # under the lock, since another job may have begun a run meanwhile
            require_same_input(folder, config, parts.files)
            require_same_features(folder, manifest)
        epochs = start_or_resume(folder, manifest, trainer)
        if not epochs:
            if not earlier:
                trainer.prepare()
            if config.model_name not in MODELS:
                require_restorable(model, build_model(config, manifest, weights), trained_on)
            _record_questions(folder, parts, earlier, feature_cache)
        if len(epochs) < settings.epochs:
            if shows_overview:
                tested = parts.test or _test_questions(test, columns)
                say(overview({"train": parts.train, "val": parts.val, "test": tested}, feature_cache))
            say(f"Training {config.model_name} {_plan_in_words(manifest, parts)}, from epoch {len(epochs) + 1}.")
        run_epochs(trainer, held_out, folder, epochs)
        if not folder.inference.exists():
            fit_for_inference(model, folder, trained_on, held_out, settings)
    return best_epoch(epochs, settings.late_margin)


def _record_questions(folder: RunFolder, parts: Parts, earlier: FinishedRun | None, cache: FeatureCache) -> None:
    before = earlier.folder.read_inputs() if earlier and earlier.folder else None
    if before:
        say(*(f"Validation: {caveat}" for caveat in overlap_caveats(parts.val, cache, before, EARLIER_RUN)))
    folder.write_inputs(describe_questions((parts.train, parts.val), before))
    if parts.test:
        marked = {"train": parts.train, "val": parts.val, "test": parts.test}
        write_atomically(folder.split, format_split(marked))
        say(f"The sheet has no split, so {len(parts.test):,} questions are held out for testing. See {folder.split}.")


def _plan_in_words(manifest: Manifest, parts: Parts) -> str:
    plan = f"on {len(parts.train):,} questions, validating on {len(parts.val):,}"
    if parts.val and isinstance(manifest.validation, HeldOut):
        plan += f" held out by {'question' if manifest.validation.unit == 'question' else unit_name(parts.val)}"
    return f"{plan} ({manifest.device}, {manifest.precision})"


def _test_questions(path: Path | None, columns: NamedColumns | None) -> list[Question]:
    """Training does not need them, so a bad file is only pointed out."""
    try:
        return read_annotations(path, "test", usual_columns=columns).questions if path else []
    except InputError as error:
        say(f"The overview leaves out the test file. {error}")
        return []
