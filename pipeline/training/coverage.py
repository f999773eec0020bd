"""Which questions a cache can serve. Leaving one out changes the numbers, so it is never done unasked."""

import shlex
from collections.abc import Sequence

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.sampling import DEFAULT_SAMPLING
from qtgvqa.features.statements import RULES_VERSION
from qtgvqa.pipeline.datasets.annotations import OPTION_WORDINGS, Annotations, needed_sentences
from qtgvqa.pipeline.errors import InputError, listing


def wordings_read(reads: Sequence[str]) -> list[str]:
    return [name for name in OPTION_WORDINGS if name == "statements" or name in reads]


def covered(annotations: Annotations, cache: FeatureCache, reads: Sequence[str], skip_missing: bool) -> Annotations:
    """With `skip_missing`, without the questions whose video the cache lacks."""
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
    if sentences := [
        text for text in needed_sentences(kept.questions, wordings_read(reads)) if text not in cache.sentences
    ]:
        raise refuse("sentences", sentences)
    if needs_tiles and (untiled := sorted({question.video for question in kept.questions} - cache.tiles.keys())):
        raise refuse("videos' tiles", untiled)
    return kept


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
