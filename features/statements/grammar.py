"""As much English as the rules need: word classes, and where a question's subject ends."""

from functools import lru_cache

Words = tuple[str, ...]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BE = _words("is are was were")
HAVE = _words("has have had")
DO = _words("do does did")
MODALS = _words("can could may might must shall should will would")
AUXILIARIES = BE | HAVE | DO | MODALS
PRONOUNS = _words("i you he she it we they there someone anyone everyone somebody anybody something anything")
DETERMINERS = _words("the a an this that these those any some all each every both his her its their another")
PREPOSITIONS = _words(
    "about above across after against along around at before behind below beside between by during for from "
    "in inside into near of off on onto outside over through to towards under with without"
)
CONJUNCTIONS = _words("if when while because although unless until as after before that who which whether")
_NEGATIONS = _words("not no never none nobody nothing neither nor cannot")
_ADVERBS = _words("still also ever already just possibly probably likely eventually finally mainly suddenly")
_VERBS = _words(
    "accelerate act adjust affect appear approach arrive avoid be become begin bend block brake break bring "
    "carry catch cause change clap climb close collide come continue crash cross dance do drive drop eat end "
    "enter exceed exist fall feed feel find flip flow fly follow get give go grab happen have help hit hold "
    "involve jump keep know laugh lead lean leave lie lift look lose make merge move need obey occur open "
    "overtake park pass pick place play point prevent pull push put raise reach react reduce remain respond "
    "result reverse ride roll run see seem shake show sit skid slow smile speed stand start stay stop survive "
    "swerve take talk throw touch travel try turn use violate wait walk want watch wave wear"
)
_PARTICIPLES = _words("been begun broken done driven gone hit hurt made run seen shown stuck taken worn")
_IRREGULAR_PAST = _words("broke came drove fell hit lost made overtook ran slid struck took went")
_NOUNS_LIKE_PARTICIPLES = _words(
    "bed building ceiling crossing evening lighting marking morning parking red ring shed sled speed string "
    "swing thing wing"
)
_ADJECTIVES = _words(
    "able about avoidable bright busy clear dangerous dark dry empty fast heavy narrow present responsible "
    "safe slippery slow visible wet wide"
)
# After a determiner these may or may not end the subject: "the left turn lane", "the white speeding car".
MODIFIERS = _words(
    "big black blue fast first front green grey large last left other rear red right second slow small white yellow"
)
_COMMON_WORDS = (PRONOUNS - {"i"}).union(
    DETERMINERS, PREPOSITIONS, CONJUNCTIONS, MODIFIERS, _NEGATIONS, _ADVERBS, _VERBS, _IRREGULAR_PAST, _ADJECTIVES
)


def is_negated(words: Words) -> bool:
    """Whether the main clause holds a negation."""
    for word in map(str.lower, words):
        if word in CONJUNCTIONS:
            break
        if word in _NEGATIONS or word.endswith(("n't", "n\u2019t")):
            return True
    return False


def is_participle(word: str) -> bool:
    return word in _PARTICIPLES or (word.endswith(("ing", "ed")) and word not in _NOUNS_LIKE_PARTICIPLES)


def is_common_word(word: str) -> bool:
    """Whether it is known not to be a name."""
    return word in _COMMON_WORDS or (len(word) > 5 and is_participle(word))


def is_verb_start(word: str) -> bool:
    return word in _VERBS or word in _ADVERBS or word == "not"


def is_finite_verb(word: str) -> bool:
    return word in MODALS or (word.endswith("ed") and is_participle(word)) or word == "happens"


def is_clause(option: str) -> bool:
    """Whether an option is a sentence of its own, and so fits no noun's place."""
    words = option.lower().rstrip(".").split()
    return bool(words) and (
        words[0] in PRONOUNS
        or not AUXILIARIES.isdisjoint(words)
        or (words[0] in ("the", "no") and any(map(is_finite_verb, words[2:])))
        or (words[0] in DETERMINERS and not _IRREGULAR_PAST.isdisjoint(words[2:]))
    )


@lru_cache(maxsize=1024)
def split_subject(auxiliary: str, words: Words) -> tuple[str, str] | None:
    """The subject and the predicate among the words after an auxiliary; None where that is unclear."""
    lower = [word.lower() for word in words]
    if len(lower) < 2:
        return None
    if lower[0] in PRONOUNS:
        return lower[0], " ".join(words[1:])
    for end in range(1, len(lower)):
        if lower[end] in CONJUNCTIONS:
            return None
        in_noun_phrase = lower[end - 1] in DETERMINERS or lower[end - 1] in PREPOSITIONS
        if not in_noun_phrase and _starts_predicate(auxiliary, lower[end], lower[end + 1 :]):
            if lower[end - 1] in MODIFIERS and lower[end - 2] in DETERMINERS:
                return None
            return " ".join(words[:end]), " ".join(words[end:])
    return None


def _starts_predicate(auxiliary: str, word: str, following: list[str]) -> bool:
    if word in _ADVERBS or word == "not":
        return True
    if auxiliary in BE:
        return is_participle(word) or word in _ADJECTIVES or word in ("a", "an", "too")
    if auxiliary in HAVE:
        return is_participle(word)
    # In "the car crash happen", the first of two verbs is a noun.
    return word in _VERBS and (word in ("be", "have") or not following or following[0] not in _VERBS)
