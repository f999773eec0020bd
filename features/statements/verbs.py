"""Everyday verbs and their forms, for version 2 of the rules."""

import re
from typing import Literal

Form = Literal["base", "third", "past", "ing"]

_IRREGULAR_PAST = dict(
    pair.split(":")
    for pair in (
        "become:became begin:began bend:bent bite:bit blow:blew break:broke bring:brought build:built catch:caught "
        "choose:chose come:came cut:cut dig:dug do:did draw:drew drink:drank drive:drove eat:ate fall:fell feed:fed "
        "feel:felt fight:fought find:found fly:flew get:got give:gave go:went hang:hung have:had hear:heard hide:hid "
        "hit:hit hold:held keep:kept kneel:knelt know:knew lead:led leave:left let:let lie:lay lose:lost make:made "
        "overtake:overtook put:put read:read ride:rode run:ran say:said see:saw set:set shake:shook shoot:shot "
        "sing:sang sit:sat sleep:slept slide:slid speak:spoke spin:spun spit:spat spread:spread stand:stood "
        "stick:stuck sweep:swept swim:swam swing:swung take:took teach:taught tear:tore tell:told throw:threw "
        "wake:woke wear:wore write:wrote"
    ).split()
)
# Words that are mostly nouns in these questions (hand, face, dress, water) are left out.
_REGULAR = (
    "accelerate act add adjust allow appear approach arrange ask assist attack attempt attract avoid balance bark "
    "blink bob bounce bow brake brush bump call caress carry celebrate change chase check cheer chew clap clean "
    "climb close collect collide comb communicate continue control cook copy cover crash crawl create cross crouch "
    "cry cycle dance demonstrate dip direct display dive drag drop encourage engage enjoy ensure enter entertain "
    "exchange explain express extend fill finish fix flap flip focus fold follow frown gesture grab grasp greet "
    "guide help hop hug imitate indicate insert interact jump kick kiss knock laugh lean learn lick lift listen "
    "look lower maintain mix move need nod observe open paddle pass pat pause pedal perform pet pick place play "
    "point poke pose pour practice prepare press pretend prevent protect pull punch push raise reach react receive "
    "record release remain remove respond rest retrieve return rock roll rotate rub scoop scratch share shift shout "
    "show shrug signal ski skate skid skip slap slow smell smile snap sniff splash squat squeeze stabilise stare "
    "start stay step stir stop straighten stretch stroke struggle strum suck support sway swerve switch talk tap "
    "tickle tidy tie tilt toss touch travel try turn twirl twist unwrap use wag wait walk want wash watch wave "
    "wiggle wink wipe yawn"
).split()
_DOUBLES_LAST_LETTER = re.compile(r"(?:[^aeiou]*|squ)[aeiou][^aeiouwxy]|begin|control|unwrap")
_ENDS_IN_CONSONANT_Y = re.compile(r".*[^aeiou]y")


def inflect(verb: str, form: Form) -> str:
    stem = verb + verb[-1] if _DOUBLES_LAST_LETTER.fullmatch(verb) else verb
    softened = f"{verb[:-1]}ie" if _ENDS_IN_CONSONANT_Y.fullmatch(verb) else None
    if form == "third":
        ending = "es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s"
        return "has" if verb == "have" else f"{softened}s" if softened else verb + ending
    if form == "past":
        return _IRREGULAR_PAST.get(verb) or f"{(softened or stem).removesuffix('e')}ed"
    if form == "ing":
        return f"{verb[:-2]}ying" if verb.endswith("ie") else f"{re.sub('(?<!e)e$', '', stem)}ing"
    return verb


_FORMS: tuple[Form, ...] = ("ing", "third", "past", "base")  # the last wins: "put" is taken for a base form
VERBS: dict[str, tuple[str, Form]] = {
    inflect(verb, form): (verb, form) for form in _FORMS for verb in (*_IRREGULAR_PAST, *_REGULAR)
}
del VERBS["left"]  # nearly always a side


def form_of(word: str) -> Form | None:
    return VERBS[word.lower()][1] if word.lower() in VERBS else None


def conjugate(phrase: str, form: Form) -> str:
    """Puts the known verb that opens a phrase into a form, and with it those joined on: "sit and look"."""
    words = phrase.split()
    own_form = form_of(words[0])
    for at, word in enumerate(words):
        if at == 0 or (words[at - 1] in ("and", "then") and form_of(word) == own_form and "to" not in words[:at]):
            words[at] = inflect(VERBS[word.lower()][0], form)
    return " ".join(words)
