"""What makes a run's figures doubtful, in words for its user."""

from collections.abc import Iterable, Sequence

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.records import FEATURES_DIGEST_PREFIX
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.datasets.identity import KnownQuestions, footage_of
from qtgvqa.pipeline.datasets.question import Question, type_names
from qtgvqa.pipeline.runs.manifest import Code, Manifest, QuestionsUsed

EARLIER_RUN = "A run that this one started from"


def code_caveats(model_name: str, trained_with: Iterable[Code], today: Code) -> list[str]:
    """Before version 0.4, only a user's own model had a digest."""
    if model_name in MODELS:  # a later release gives our own models' old answers, whatever it has edited
        trained_with = [code for code in trained_with if code.qtgvqa == today.qtgvqa]
    if all(code.model_sha256 in (None, today.model_sha256) for code in trained_with):
        return []
    return ["The model's source code has changed since training. If that changed the model, train again."]


def evaluation_caveats(questions: Sequence[Question], cache: FeatureCache, manifest: Manifest) -> list[str]:
    caveats = []
    if manifest.skipped:
        caveats.append(f"Training skipped {manifest.skipped:,} questions whose videos were missing from the cache.")
    too_long = cache.cut_sentences
    if cut := sum(not q.keeps_options_whole and not too_long.isdisjoint(q.statements) for q in questions):
        caveats.append(
            f"The run's statement rules cut the options off {cut:,} long questions. "
            "A new run, or a study in a new folder, keeps them."
        )
    return caveats + unseen_type_caveats(questions, manifest)


def unseen_type_caveats(questions: Sequence[Question], manifest: Manifest) -> list[str]:
    trained = {name.casefold() for name in manifest.types}
    first_places = {question.type: question.place for question in reversed(questions)}
    unseen = [
        f"{name} (first in {first_places[name]})" for name in type_names(questions) if name.casefold() not in trained
    ]
    return [f"Types that training did not see get no type guidance: {', '.join(unseen)}."] if unseen else []


def overlap_caveats(
    questions: Sequence[Question], cache: FeatureCache, used: QuestionsUsed, run: str = "The run"
) -> list[str]:
    """How far a run, and those that it started from, have already met these questions."""
    caveats = []
    these = f"of these {len(questions):,} questions"
    footage, changed = run_footage(used.videos, cache)
    for digests, role in ((used.train, "was trained on"), (used.val, "chose its checkpoint on")):
        known = KnownQuestions(digests, footage)
        if count := sum(question in known for question in questions):
            caveats.append(f"{run} {role} {count:,} {these}, so they do not test it.")
    groups = set(used.groups)
    if shared := [question.group for question in questions if question.group in groups]:
        caveats.append(f"{run} knows the groups of {len(shared):,} {these}, such as {shared[0]}.")
    if changed and run != EARLIER_RUN:  # an earlier run's names are those of another data set
        caveats.append(f"{len(changed):,} of the run's videos, such as {changed[0]}, are other files in this cache.")
    for earlier in used.earlier:
        caveats += overlap_caveats(questions, cache, earlier, EARLIER_RUN)
    return caveats


def run_footage(recorded: dict[str, str], cache: FeatureCache) -> tuple[dict[str, str], list[str]]:
    """The footage of the run's videos in this cache's terms, and the names that stand for other footage here."""
    footage = dict(recorded)
    changed = []
    for name, here in footage_of(recorded, cache).items():
        # A file's digest cannot be compared with that of imported features, so there the name decides.
        if not recorded[name] or recorded[name].startswith(FEATURES_DIGEST_PREFIX) != here.startswith(
            FEATURES_DIGEST_PREFIX
        ):
            footage[name] = here
        elif recorded[name] != here:
            changed.append(name)
    return footage, changed
