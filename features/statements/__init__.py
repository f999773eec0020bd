"""A question and an option to the declarative sentence that CLIP embeds (the paper's Table B.1)."""

import re
from collections.abc import Sequence

from qtgvqa.features.statements.open_questions import answer_open_question
from qtgvqa.features.statements.yes_no_questions import answer_yes_no_question

# A run is trained on the sentences of one version of the rules, and records which.
RULES_VERSION = 1


def statements(question: str, options: Sequence[str]) -> list[str]:
    """One sentence for each option; "" for a blank one. Different options never get the same sentence."""
    sentences = [_statement(question, option) if option else "" for option in options]
    # CLIP's tokenizer ignores letter case.
    if len({text.lower() for text in sentences}) < len({option.lower() for option in options}):
        return [fallback(question, option) if option else "" for option in options]
    return sentences


def fallback(question: str, option: str) -> str:
    """The sentence for a pair that no rule fits."""
    return f"{question} {option}"


def _statement(question: str, option: str) -> str:
    body = re.sub(r"^(what|where|who|how)['\u2019]s ", r"\1 is ", question.rstrip("?\uff1f. "), flags=re.IGNORECASE)
    sentence = None
    if body.split() and "?" not in body and ". " not in body:
        words = tuple(body.split())
        sentence = answer_yes_no_question(words, option) or answer_open_question(words, option)
    if sentence is None:
        return fallback(question, option)
    return f"{sentence[0].upper()}{sentence[1:].rstrip('. ')}."
