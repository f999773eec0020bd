"""Which questions a cache can serve. Leaving one out changes the numbers, so it is never done unasked."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.sampling import DEFAULT_SAMPLING
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, Annotations, needed_sentences
from qtgvqa.pipeline.datasets.identity import identified
from qtgvqa.pipeline.errors import InputError, listing


def wordings_read(reads: Sequence[str]) -> list[str]:
    return [name for name in OPTION_WORDINGS if name == "statements" or name in reads]


def covered(annotations: Annotations, cache: FeatureCache, reads: Sequence[str], skip_missing: bool) -> Annotations:
    """The questions as the cache serves them. With `skip_missing`, without those whose video it lacks."""
    cache.require_checked()
    videos = sorted({question.video for question in annotations.questions} - cache.videos.keys())
    kept = annotations.keeping(lambda question: question.video in cache.videos)
    needs_tiles = "tiles" in reads
    places = ["--videos", "DIR", "--cache", str(cache.path), "--annotations", str(annotations.path)]
    options = _extraction_options(cache.fingerprint, annotations.questions[0].rules) + ["--tiles"] * needs_tiles
    command = shlex.join(["qtgvqa", "extract", *places, *options])
    with_make = f" ARGS={shlex.quote(shlex.join(options))}" if options else ""

    def refuse(kind: str, missing: list[str], advice: str = "") -> InputError:
        return InputError(
            f"{cache.path} lacks {len(missing):,} {kind} of {annotations.path}:{listing(missing)}\n"
            f"Run `{command}` (make extract{with_make}).{advice}"
        )

    if videos and not (skip_missing and kept.questions):
        causes = [f"{name}: {cache.failures[name].cause}" if name in cache.failures else name for name in videos]
        advice = f" --skip-missing goes on without their {len(kept.skipped):,} questions." if kept.questions else ""
        raise refuse("videos", causes, advice)
    questions, cut = identified(kept.questions, cache), cache.cut_sentences
    if unfitted := [q.text for q in questions if q.is_too_long(cut) and q.cut_key not in cache.cuts]:
        raise refuse("shortened questions", unfitted)
    questions = [replace(q, shortened=cache.cuts[q.cut_key].question) if q.is_too_long(cut) else q for q in questions]
    if sentences := [text for text in needed_sentences(questions, wordings_read(reads)) if text not in cache.sentences]:
        raise refuse("sentences", sentences)
    if needs_tiles and (untiled := sorted({question.video for question in kept.questions} - cache.tiles.keys())):
        raise refuse("videos' tiles", untiled)
    return replace(kept, questions=questions)


def as_the_run_asks(annotations: Annotations, rules: int, scores_blanks: bool) -> Annotations:
    annotations = annotations.under_rules(rules)
    if not scores_blanks:
        return annotations
    return replace(annotations, questions=[replace(q, scores_blanks=True) for q in annotations.questions])


def _extraction_options(fingerprint: Fingerprint, rules: int) -> list[str]:
    """Those that differ from the defaults."""
    pairs = {
        "backbone": (fingerprint.get("model"), ARCHITECTURE),
        "clips": (fingerprint.get("clips"), DEFAULT_SAMPLING.clips),
        "frames": (fingerprint.get("frames_per_clip"), DEFAULT_SAMPLING.frames_per_clip),
        "resize": (str(fingerprint.get("resize", "")).partition("-")[0], DEFAULT_SAMPLING.resize),
        "rules": (rules, RULES_VERSION),
    }
    return [f"--{name}={value}" for name, (value, default) in pairs.items() if value and value != default]
