"""The demo's free-form question: which of four sentences describes the scene."""

from collections.abc import Hashable
from random import Random

from qtgvqa.pipeline.demo.scene import Scene

QUESTIONS = ("Which of these describes the video?", "What can be seen in this clip?", "What does the footage show?")
# Each value of a scene's attribute in three wordings. Training never gets the last.
_WORDINGS: dict[str, dict[Hashable, tuple[str, str, str]]] = {
    "car_colour": {
        "red": ("a red car", "a red vehicle", "a scarlet sedan"),
        "blue": ("a blue car", "a blue vehicle", "a navy sedan"),
        "yellow": ("a yellow car", "a yellow vehicle", "a lemon-coloured sedan"),
    },
    "surroundings": {
        "countryside": ("in the countryside", "on a country road", "among trees and meadows"),
        "modern city": ("in a city", "downtown", "in front of tall buildings"),
        "desert": ("in the desert", "on a desert road", "among cacti and sand dunes"),
        "seaside": ("at the seaside", "on the coast", "beside water with sailing boats"),
    },
    "weather": {
        "sunny": ("in fine weather", "under a clear sky", "with not a cloud in sight"),
        "rainy": ("in the rain", "in wet weather", "during a downpour"),
        "snowy": ("in the snow", "in wintry weather", "while white flakes fall"),
    },
    "obstacle": {
        None: ("driving along", "passing by safely", "travelling on an empty road"),
        "fallen tree": ("hitting a fallen tree", "crashing into a tree", "stopped by a trunk with branches"),
        "rocks": ("hitting rocks", "crashing into a pile of rocks", "stopped by boulders"),
        "truck": ("hitting a truck", "crashing into a truck", "stopped by a white lorry"),
    },
    "is_dusk": {
        True: ("as night falls", "as it gets dark", "while the daylight fades"),
        False: ("as day breaks", "as it gets light", "while the darkness lifts"),
    },
}
_SENTENCE = "{car_colour} {obstacle} {surroundings} {weather} {is_dusk}"


def describe(scene: Scene, rng: Random, is_test: bool) -> tuple[str, list[str], int]:
    """The question, its options and the answer's index.

    Two attributes are each right in half of the options, so no option stands out from its rivals.
    """
    wordings = range(3 if is_test else 2)

    def worded(attribute: str, value: Hashable) -> str:
        return _WORDINGS[attribute][value][rng.choice(wordings)]

    def wrong(attribute: str) -> str:
        return worded(attribute, rng.choice([v for v in _WORDINGS[attribute] if v != getattr(scene, attribute)]))

    right = {attribute: worded(attribute, getattr(scene, attribute)) for attribute in _WORDINGS}
    first, second = ({attribute: wrong(attribute)} for attribute in rng.sample(list(_WORDINGS), 2))
    sentences = [_SENTENCE.format_map(right | change) for change in ({}, first, second, first | second)]
    options = rng.sample(sentences, len(sentences))
    return QUESTIONS[rng.choice(wordings)], options, options.index(sentences[0])
