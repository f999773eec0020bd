"""A question and an option to the declarative sentence that CLIP embeds (the paper's Table B.1)."""

import re
from collections.abc import Sequence

from qtgvqa.features.statements.actions import answer_action_question
from qtgvqa.features.statements.grammar import Words
from qtgvqa.features.statements.open_questions import answer_open_question
from qtgvqa.features.statements.yes_no_questions import answer_yes_no_question

# A run is trained on the sentences of one version of the rules, and records which.
RULES_VERSION = 2

_CONTRACTED_IS = re.compile(r"^(what|where|who|how)['\u2019]s ", re.IGNORECASE)


def statements(question: str, options: Sequence[str], rules: int = RULES_VERSION) -> list[str]:
    """One sentence for each option; "" for a blank one. Different options never get the same sentence."""
    words = _words(question)
    if rules >= 2 and question[-1:].isalnum():
        question += "?"  # or it would run into the option
    sentences = [_statement(words, option, rules) or fallback(question, option) if option else "" for option in options]
    # CLIP's tokenizer ignores letter case.
    if len({text.lower() for text in sentences}) < len({option.lower() for option in options}):
        return [fallback(question, option) if option else "" for option in options]
    return sentences


def fallback(question: str, option: str) -> str:
    """The sentence for a pair that no rule fits."""
    return f"{question} {option}"


def falls_back(question: str, option: str, statement: str) -> bool:
    return statement.startswith(question) and statement[len(question) :].removeprefix("?") == f" {option}"


def _words(question: str) -> Words:
    """Empty for several sentences in one, which no rule fits."""
    body = _CONTRACTED_IS.sub(r"\1 is ", question.rstrip("?\uff1f. "))
    return () if "?" in body or ". " in body else tuple(body.split())


def _statement(words: Words, option: str, rules: int) -> str | None:
    sentence = words and (
        (rules >= 2 and answer_action_question(words, option))
        or answer_yes_no_question(words, option)
        or answer_open_question(words, option)
    )
    return f"{sentence[0].upper()}{sentence[1:].rstrip('. ')}." if sentence else None
