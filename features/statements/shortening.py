"""Makes room for the options in a question that is too long for the text tower."""

from collections.abc import Callable, Sequence

from qtgvqa.features.statements import fallback

_MOST_CHARACTERS_KEPT = 4000


def shortened(question: str, options: Sequence[str], spare_tokens: Callable[[str], int]) -> str:
    """As much as fits before the longest option. Both ends stay, since either may be the one that asks."""
    longest = min(options, key=spare_tokens)
    fitting = 0
    too_many = min(len(question), _MOST_CHARACTERS_KEPT) + 1
    while too_many - fitting > 1:
        count = (fitting + too_many) // 2
        if spare_tokens(fallback(_ends(question, count), longest)) >= 0:
            fitting = count
        else:
            too_many = count
    return _ends(question, fitting)


def _ends(text: str, characters: int) -> str:
    """At most so many characters, in whole words where the script has spaces."""
    if characters >= len(text):
        return text
    start = text[: characters // 2]
    end = text[len(text) - (characters + 1) // 2 :]
    start = start.rpartition(" ")[0] or start
    end = end.partition(" ")[2] or end
    return f"{start} {end}".strip()
