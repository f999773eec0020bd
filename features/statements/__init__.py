"""A question and an option to the declarative sentence that CLIP embeds (the paper's Table B.1)."""

import re
from collections.abc import Sequence

from qtgvqa.features.statements.actions import answer_action_question
from qtgvqa.features.statements.grammar import Words, is_common_word
from qtgvqa.features.statements.open_questions import answer_open_question
from qtgvqa.features.statements.verbs import form_of
from qtgvqa.features.statements.yes_no_questions import answer_yes_no_question

# A run is trained on the sentences of one version of the rules, and records which.
RULES_VERSION = 3

_CONTRACTED_IS = re.compile(r"^(what|where|who|how)['\u2019]s ", re.IGNORECASE)


def statements(question: str, options: Sequence[str], rules: int = RULES_VERSION) -> list[str]:
    """One sentence for each option; "" for a blank one. Different options never get the same sentence."""
    words = _words(question)
    if rules >= 2 and question[-1:].isalnum():
        question += "?"  # or it would run into the option
    fallbacks = [fallback(question, option) if option else "" for option in options]
    worded = [_statement(words, option, rules) if option else "" for option in options]
    # CLIP scores a sentence's form as well as its meaning, so rival options must share one.
    if rules >= 3 and None in worded:
        return fallbacks
    sentences = [sentence or plain for sentence, plain in zip(worded, fallbacks, strict=True)]
    # CLIP's tokenizer ignores letter case.
    if len({text.lower() for text in sentences}) < len({option.lower() for option in options}):
        return fallbacks
    return sentences


def fallback(question: str, option: str) -> str:
    """The sentence for a pair that no rule fits."""
    return f"{question} {option}" if question else option


def falls_back(question: str, option: str, statement: str) -> bool:
    return statement.startswith(question) and statement[len(question) :].removeprefix("?") == f" {option}"


def _words(question: str) -> Words:
    """Empty for several sentences in one, which no rule fits."""
    body = _CONTRACTED_IS.sub(r"\1 is ", question.rstrip("?\uff1f. "))
    return () if "?" in body or ". " in body else tuple(body.split())


def _statement(words: Words, option: str, rules: int) -> str | None:
    if rules >= 3:
        option = _without_opening_capital(option)
    sentence = words and (
        (rules >= 2 and answer_action_question(words, option))
        or answer_yes_no_question(words, option)
        or answer_open_question(words, option)
    )
    return f"{sentence[0].upper()}{sentence[1:].rstrip('. ')}." if sentence else None


def _without_opening_capital(option: str) -> str:
    """It may come to stand in mid-sentence. A word that we do not know may be a name, and keeps its capital."""
    first = re.match(r"[A-Z][a-z]*\b(?![.-])|[A-Z][a-z]+\b", option)
    if first and (is_common_word(first[0].lower()) or form_of(first[0])):
        return option[0].lower() + option[1:]
    return option
