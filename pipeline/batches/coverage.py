"""Which questions a cache can serve. Leaving one out changes the numbers, so it is never done unasked."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from qtgvqa.cache import FeatureCache
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.common.recipe import IMPORTED, NORMALISED
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, Annotations, needed_sentences
from qtgvqa.pipeline.datasets.identity import identified


def wordings_read(reads: Sequence[str]) -> list[str]:
    return [name for name in OPTION_WORDINGS if name == "statements" or name in reads]


def covered(annotations: Annotations, cache: FeatureCache, reads: Sequence[str], skip_missing: bool) -> Annotations:
    """The questions as the cache serves them. With `skip_missing`, without those whose video it lacks."""

    def require_none(kind: str, missing: list[str], advice: str = "") -> None:
        if not missing:
            return
        if kind == "videos" and cache.fingerprint.get("sampling") in (IMPORTED, NORMALISED):
            command = "`qtgvqa cache import` with their features"
        else:
            command = _command_to_add(annotations, cache, reads)
        raise InputError(
            f"{cache.path} lacks {len(missing):,} {kind} of {annotations.path}:{listing(missing)}\n"
            f"Run {command}.{advice}"
        )

    cache.require_checked()
    kept = annotations.keeping(lambda question: question.video in cache.videos)
    if not (skip_missing and kept.questions):
        videos = sorted({question.video for question in annotations.questions} - cache.videos.keys())
        causes = [f"{name}: {cache.failures[name].cause}" if name in cache.failures else name for name in videos]
        advice = f" --skip-missing goes on without their {len(kept.skipped):,} questions." if kept.questions else ""
        require_none("videos", causes, advice)

    questions = identified(kept.questions, cache)
    cut = cache.cut_sentences
    unfitted = [q.text for q in questions if q.is_too_long(cut) and q.cut_key not in cache.cuts]
    require_none("shortened questions", unfitted)
    questions = [replace(q, shortened=cache.cuts[q.cut_key].question) if q.is_too_long(cut) else q for q in questions]
    sentences = needed_sentences(questions, wordings_read(reads))
    require_none("sentences", [text for text in sentences if text not in cache.sentences])
    if "tiles" in reads:
        require_none("videos' tiles", sorted({question.video for question in questions} - cache.tiles.keys()))
    return replace(kept, questions=questions)


def _command_to_add(annotations: Annotations, cache: FeatureCache, reads: Sequence[str]) -> str:
    options = []
    rules = annotations.questions[0].manner.rules
    if rules != RULES_VERSION:
        options.append(f"--rules={rules}")
    if "tiles" in reads:
        options.append("--tiles")
    places = ["--videos", "DIR", "--cache", str(cache.path), "--annotations", str(annotations.path)]
    with_make = f" ARGS={shlex.quote(shlex.join(options))}" if options else ""
    return f"`{shlex.join(['qtgvqa', 'extract', *places, *options])}` (make extract{with_make})"
