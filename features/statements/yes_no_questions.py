"""Rules for questions that open with an auxiliary."""

import re

from qtgvqa.features.statements.grammar import AUXILIARIES, Words, is_negated, split_subject

# "No, the road is wide" answers the question; "No accident" does not.
_POLAR = re.compile(r"(?:(yes|some)|no|not any)\s*(?:[,.;:!]\s*(.*))?", re.IGNORECASE)
_QUANTIFIERS = ("a ", "all ", "an ", "any", "both ", "each ", "every", "many ", "most ", "some")


def answer_yes_no_question(words: Words, option: str) -> str | None:
    auxiliary = words[0].lower()
    polar = _POLAR.fullmatch(option)
    # A bare yes or no to a negated question is ambiguous.
    if auxiliary not in AUXILIARIES or not polar or is_negated(words):
        return None
    parts = split_subject(auxiliary, words[1:])
    if parts is None:
        return None
    subject, predicate = parts
    is_yes, reason = polar.groups()
    if is_yes:
        sentence = f"{_with_some(subject)} {auxiliary} {_with_some(predicate)}"
    elif auxiliary == "must" or subject.lower().startswith(_QUANTIFIERS):
        # "Some cars did not stop" and "the car must not stop" would say something else.
        sentence = f"it is not true that {subject} {auxiliary} {predicate}"
    elif predicate.startswith("still "):
        sentence = f"{subject} {auxiliary} no longer {predicate.removeprefix('still ')}"
    else:
        sentence = f"{subject} {auxiliary} not {predicate}"
    return f"{sentence}, {reason}" if reason else sentence


def _with_some(phrase: str) -> str:
    return re.sub(r"^any(?=one\b|body\b|thing\b| )", "some", phrase, flags=re.IGNORECASE)
