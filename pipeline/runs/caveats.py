"""What makes a run's figures doubtful, in words for its user."""

from collections.abc import Iterable, Sequence

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.records import IMPORTED
from qtgvqa.pipeline.datasets.identity import KnownQuestions, footage_of
from qtgvqa.pipeline.datasets.question import Question, type_names
from qtgvqa.pipeline.runs.manifest import Code, Manifest, QuestionsUsed


def code_caveats(trained_with: Iterable[Code], today: Code) -> list[str]:
    """Before version 0.4, only a user's own model had a digest."""
    if all(code.model_sha256 in (None, today.model_sha256) for code in trained_with):
        return []
    return ["The model's source code has changed since training. If that changed the model, train again."]


def evaluation_caveats(
    questions: Sequence[Question], cache: FeatureCache, manifest: Manifest, inputs: QuestionsUsed
) -> list[str]:
    caveats = []
    if manifest.skipped:
        caveats.append(f"Training skipped {manifest.skipped:,} questions whose videos were missing from the cache.")
    too_long = cache.cut_sentences
    if cut := sum(not q.keeps_options_whole and not too_long.isdisjoint(q.statements) for q in questions):
        caveats.append(
            f"The run's statement rules cut the options off {cut:,} long questions. "
            "A new run, or a study in a new folder, keeps them."
        )
    footage, changed = _run_footage(inputs.videos, cache)
    for digests, role in ((inputs.train, "was trained on"), (inputs.val, "chose its checkpoint on")):
        used = KnownQuestions(digests, footage)
        if count := sum(question in used for question in questions):
            caveats.append(f"The run {role} {count:,} of these {len(questions):,} questions, so they do not test it.")
    if changed:
        caveats.append(f"{len(changed):,} of the run's videos, such as {changed[0]}, are other files in this cache.")
    trained = {name.casefold() for name in manifest.types}
    first_places = {question.type: question.place for question in reversed(questions)}
    unseen = [
        f"{name} (first in {first_places[name]})" for name in type_names(questions) if name.casefold() not in trained
    ]
    if unseen:
        caveats.append(f"Types that training did not see get no type guidance: {', '.join(unseen)}.")
    return caveats


def _run_footage(recorded: dict[str, str], cache: FeatureCache) -> tuple[dict[str, str], list[str]]:
    """The footage of the run's videos in this cache's terms, and the names that stand for other footage here."""
    footage = dict(recorded)
    changed = []
    for name, here in footage_of(recorded, cache).items():
        # A file's digest cannot be compared with that of imported features, so there the name decides.
        if not recorded[name] or recorded[name].startswith(IMPORTED) != here.startswith(IMPORTED):
            footage[name] = here
        elif recorded[name] != here:
            changed.append(name)
    return footage, changed
