"""What version 2 adds: rules for questions about what someone does. Where none fits, version 1's apply."""

import re
from functools import lru_cache

from qtgvqa.features.statements.grammar import (
    AUXILIARIES,
    BE,
    CONJUNCTIONS,
    DETERMINERS,
    DO,
    MODIFIERS,
    PREPOSITIONS,
    PRONOUNS,
    Words,
    is_clause,
    is_negated,
    is_participle,
    split_subject,
)
from qtgvqa.features.statements.verbs import VERBS, Form, conjugate, form_of

_TENSES: dict[str, Form] = {"do": "base", "does": "third", "did": "past"}
_JOINING_WORDS = PREPOSITIONS | {"and"}
_BEFORE_A_NOUN = DETERMINERS | _JOINING_WORDS | {"s"}  # NExT-QA writes "baby s hand"
_OPENINGS = ("what happen", "what do", "what did ", "where is this ", "which ", "how ", "why ")
_WHAT_IS_DONE = re.compile(r"(what(?: else)?) (\w+) (.+?) (able to do|doing|do)(?: (.*))?", re.IGNORECASE)
_WHICH_THING = re.compile(r"which (\w+) (\w+) (the .+)", re.IGNORECASE)
_HOW_MANY = re.compile(r"how many (.+?) (are|were)( .+)?", re.IGNORECASE)
_TIME_WORD_AND_VERB = re.compile(r"^(before|after) (\S+)(.*)")


def answer_action_question(words: Words, option: str) -> str | None:
    question = _action_question(words)
    answer = option.rstrip(". ")
    if not question or not answer.split() or answer.lower() in ("yes", "no"):
        return None
    asks = question.lower()
    if (match := _WHAT_IS_DONE.fullmatch(question)) and match[2].lower() in AUXILIARIES:
        return _deed(match[1], match[2].lower(), match[3], match[4].lower(), match[5] or "", answer)
    if asks.startswith(("what happened ", "what happens ")):
        is_event = words[2] != "to" and not form_of(answer.split()[0]) and not is_clause(answer)
        return None if is_event else f"{question}: {_lowered(answer)}"
    if asks.startswith("how many times ") and (clause := _clause(words[3:])):
        is_number = re.fullmatch(r"\w+", answer) and not answer.lower().endswith("ce")
        times = "time" if answer in ("one", "1") else "times"
        return f"{clause} {answer} {times}" if is_number else f"{clause}: {answer}"
    if answer.lower() in ("one", "1") and (match := _HOW_MANY.fullmatch(question)):
        return f"the number of {match[1]}{match[3] or ''} is {answer}".replace(" there ", " ", 1)
    if asks == "where is this happening" and not is_clause(answer):
        return f"the place where this is happening is {_lowered(answer)}"
    if asks.startswith(("what do ", "what does ", "what did ")) and not is_clause(answer):
        clause = _clause(words[1:])
        return clause and f"what {clause} is {_lowered(answer)}"
    if asks.startswith("why ") and (clause := _clause(words[1:])):
        return _reason(clause, answer)
    if asks.startswith("how ") and not is_clause(answer) and (clause := _clause(words[1:])):
        return _manner(clause, answer)
    match = _WHICH_THING.fullmatch(question)
    if match and not is_clause(answer) and (clause := _clause(words[2:])):
        return f"the {match[1]} that {clause} is {_lowered(answer)}"
    return None


@lru_cache(maxsize=1)  # a question's options come one after another
def _action_question(words: Words) -> str | None:
    """As text, or None if no rule can fit it."""
    question = " ".join(words)
    may_fit = question.lower().startswith(_OPENINGS) or _WHAT_IS_DONE.fullmatch(question)
    return question if may_fit and len(words) >= 3 and not is_negated(words) else None


def _deed(asks: str, auxiliary: str, subject: str, do: str, circumstance: str, answer: str) -> str | None:
    """What did the boy do after the jump? What is she able to do with the cup?"""
    if (auxiliary in BE) == (do == "do") or not CONJUNCTIONS.isdisjoint(subject.split()[-1:]):
        return None
    circumstance = _TIME_WORD_AND_VERB.sub(_with_gerund, circumstance)
    answer = _lowered(answer)
    # The answer to "do with the cup" brings its own object, or none.
    has_object = re.match(r"(next )?(to|with) ", circumstance)
    if not has_object and (predicate := _predicate(auxiliary, do, answer)):
        return f"{subject} {predicate} {circumstance}"
    verb = auxiliary if auxiliary in DO else f"{auxiliary} {do}"
    return f"{f'{asks} {subject} {verb} {circumstance}'.rstrip()}: {answer}"


def _with_gerund(match: re.Match[str]) -> str:
    """TGIF-QA writes "after turn head"."""
    return f"{match[1]} {conjugate(match[2] + match[3], 'ing')}" if form_of(match[2]) == "base" else match[0]


def _predicate(auxiliary: str, do: str, answer: str) -> str | None:
    form = form_of(answer.split()[0])
    if form is None:
        return None
    if auxiliary in DO:
        return conjugate(answer, _TENSES[auxiliary])
    if do == "doing":
        return f"{auxiliary} {conjugate(answer, 'ing')}"
    return f"{auxiliary} {do.removesuffix('do')}{conjugate(answer, 'base')}"


def _reason(clause: str, answer: str) -> str | None:
    first = answer.split()[0].lower()
    if is_clause(answer) and is_negated(tuple(answer.split())):
        return None  # it may deny what the question takes for granted
    if first in ("to", "for", "because", "so", "due"):
        return f"{clause} {answer}"
    if form_of(first) == "base" and first not in ("want", "need", "feel", "like", "enjoy"):
        is_purpose = not is_clause(" ".join(answer.split()[:3]))  # not "swing is too high"
        return f"{clause} {'to' if is_purpose else 'because'} {_lowered(answer)}"
    return f"{clause} because {answer}" if is_clause(answer) and not form_of(first) else f"{clause}: {answer}"


def _manner(clause: str, answer: str) -> str:
    first = answer.split()[0].lower()
    if first in ("by", "with", "using"):
        return f"{clause} {_lowered(answer)}"
    if form_of(first) in ("base", "third", "ing"):  # "pulled by a dog" is no deed of the subject's
        return f"{clause} by {conjugate(answer, 'ing')}"
    return f"{clause}: {answer}"


@lru_cache(maxsize=1)
def _clause(words: Words) -> str | None:
    """From "did the boy jump" to "the boy jumped"."""
    auxiliary, rest = (words[0].lower(), words[1:]) if words else ("", ())
    if auxiliary not in AUXILIARIES:
        return None
    at = _main_verb_at([word.lower() for word in rest])
    if auxiliary in DO:
        return f"{' '.join(rest[:at])} {conjugate(' '.join(rest[at:]), _TENSES[auxiliary])}" if at else None
    if auxiliary not in BE and at and "be" not in rest[:at]:
        return " ".join((*rest[:at], auxiliary, *rest[at:]))
    parts = split_subject(auxiliary, rest)
    return parts and f"{parts[0]} {auxiliary} {parts[1]}"


def _main_verb_at(words: list[str]) -> int | None:
    for at in range(1, len(words)):
        word = words[at]
        before = words[at - 1]
        after = "".join(words[at + 1 : at + 2])
        starts_object = word in DETERMINERS | PRONOUNS and before not in _JOINING_WORDS and not is_participle(before)
        if word in CONJUNCTIONS or word == "to" or starts_object:
            return None  # the verb was one that the list lacks
        if form_of(word) in (None, "ing") or before in _BEFORE_A_NOUN:
            continue
        is_noun = (before in MODIFIERS and words[at - 2] in DETERMINERS) or (
            form_of(after) == "base" and VERBS[word][0] not in ("go", "help", "keep", "start", "try")
        )
        if not is_noun:
            return at
    return None


def _lowered(answer: str) -> str:
    """Without the capital that opens an option, unless it may be a name's."""
    first = answer.split()[0].lower()
    return answer[0].lower() + answer[1:] if first in VERBS or first in DETERMINERS else answer
