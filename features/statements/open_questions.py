"""Rules for questions that open with what, which, who, how, why, where or when."""

from functools import lru_cache

from qtgvqa.features.statements.grammar import (
    AUXILIARIES,
    BE,
    CONJUNCTIONS,
    DETERMINERS,
    DO,
    MODALS,
    PRONOUNS,
    Words,
    is_clause,
    is_finite_verb,
    is_negated,
    is_participle,
    is_verb_start,
    split_subject,
)

_SUBJECT_STARTS = DETERMINERS | PRONOUNS
_ATTRIBUTES = ("color", "colour", "shape", "size")


@lru_cache(maxsize=1)  # a question's options come one after another
def _parse(words: Words) -> tuple[str, str, str, Words] | None:
    """Splits "Which side was hit" into "which", "side", "was" and the rest."""
    lower = [word.lower() for word in words]
    verb_at = next((at for at, word in enumerate(lower) if word in AUXILIARIES or is_finite_verb(word)), 0)
    if not verb_at or lower[1] == "of" or not CONJUNCTIONS.isdisjoint(lower[1:verb_at]):
        return None
    return lower[0], " ".join(lower[1:verb_at]), lower[verb_at], words[verb_at + 1 :]


def answer_open_question(words: Words, option: str) -> str | None:
    parts = _parse(words)
    answer = option.rstrip(". ")
    if not parts or answer.lower() in ("", "yes", "no"):
        return None
    asks, topic, verb, rest = parts
    if asks in ("why", "how", "where", "when") and not topic:
        return _circumstance(asks, verb, rest, answer)
    if asks == "how" and not is_clause(answer):
        return _degree(topic, verb, rest, answer)
    if asks in ("what", "which", "who"):
        return _thing(topic, verb, rest, answer)
    return None


def _circumstance(asks: str, verb: str, rest: Words, answer: str) -> str | None:
    """Why did the car stop? Where is the bus?"""
    # An answer such as "There is no accident" denies what the question takes for granted.
    if verb not in AUXILIARIES or not rest or (is_clause(answer) and is_negated(tuple(answer.split()))):
        return None
    parts = split_subject(verb, rest)
    if parts is None:
        is_plain = verb in BE and asks in ("how", "where") and not is_clause(answer)
        return f"{' '.join(rest)} {verb} {answer}" if is_plain else None
    clause = f"{parts[0]} {verb} {parts[1]}"
    if asks == "why" and answer.lower().startswith(("to ", "for ", "because ", "so ", "due ")):
        return f"{clause} {answer}"
    if asks == "why" and is_clause(answer):
        return f"{clause} because {answer}"
    return f"{clause}: {answer}"


def _degree(topic: str, verb: str, rest: Words, answer: str) -> str | None:
    """How many cars are there? How heavy is the traffic?"""
    remainder = " ".join(rest)
    if topic.startswith("many "):
        counted = f"{answer} {topic.removeprefix('many ')}"
        if rest[:1] == ("there",):
            return " ".join(("there", verb, counted, *rest[1:]))
        return None if _opens_with_subject(rest) or verb in DO else f"{counted} {verb} {remainder}"
    if verb in BE and rest and " " not in topic and topic not in ("many", "much"):
        parts = split_subject(verb, rest)
        return f"{parts[0]} {verb} {parts[1]}: {answer}" if parts else f"{remainder} {verb} {answer}"
    return None


def _thing(topic: str, verb: str, rest: Words, answer: str) -> str | None:
    """What is the weather like? What could cause this? What did the driver do?"""
    remainder = " ".join(rest)
    if not _opens_with_subject(rest):
        acts = not rest or is_verb_start(rest[0].lower()) if verb in MODALS else verb not in DO
        if not acts or is_clause(answer):
            return None
        action = " ".join((verb, *rest))
        return f"the {topic} that {action} is {answer}" if topic else f"{answer} {action}"
    if verb not in AUXILIARIES:
        return None if is_clause(answer) or topic else f"{answer} {verb} {remainder}"
    parts = split_subject(verb, rest)
    if verb in BE and (parts is None or not is_participle(parts[1].split()[0].lower())):
        if is_clause(answer) or (topic and topic not in _ATTRIBUTES):
            return None
        subject = f"{remainder} ".replace(" like in ", " in ").replace(" like at ", " at ").removesuffix(" like ")
        return f"{f'the {topic} of ' if topic else ''}{subject.strip()} {verb} {answer}"
    if parts is None or topic:
        return None
    subject = parts[0]
    action, _, circumstance = parts[1].partition(" ")
    if action.lower() in ("do", "doing") and not is_clause(answer) and not circumstance.startswith("to "):
        return f"{subject} {verb} {answer} {circumstance}"
    return f"what {subject} {verb} {parts[1]}: {answer}"


def _opens_with_subject(words: Words) -> bool:
    return bool(words) and words[0].lower() in _SUBJECT_STARTS
