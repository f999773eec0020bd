"""The demo's questions: all six of SUTD-TrafficQA's types, in its proportions."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from qtgvqa.pipeline.demo.descriptions import describe
from qtgvqa.pipeline.demo.scene import CLEAR_ROAD_SHARE, COLOURS, OBSTACLES, SURROUNDINGS, WEATHERS, Scene

SUTD_TRAINING_COUNTS = {"U": 35_178, "A": 11_094, "C": 2_824, "F": 2_514, "R": 2_470, "I": 2_380}
_QUESTIONS_PER_VIDEO = 7
_DESCRIPTIONS_PER_VIDEO = 3  # of the type U
_YES_NO = ("Yes", "No")


class Template(NamedTuple):
    type: str
    text: str
    options: Sequence[str]
    answer: Callable[[Scene], int]
    needs_order: bool = False


TEMPLATES = (
    Template(
        "U",
        "What is the surrounding environment like in the video?",
        SURROUNDINGS,
        lambda scene: SURROUNDINGS.index(scene.surroundings),
    ),
    Template("U", "What is the weather like in the video?", WEATHERS, lambda scene: WEATHERS.index(scene.weather)),
    Template("U", "What color is the car?", COLOURS, lambda scene: COLOURS.index(scene.car_colour)),
    Template("U", "Did an accident happen in the video?", _YES_NO, lambda scene: scene.obstacle is None),
    Template(
        "U",
        "What is the time at the start of the video?",
        ("night", "day"),
        lambda scene: scene.is_dusk,
        needs_order=True,
    ),
    Template(
        "A",
        "What could possibly cause this accident?",
        ("A fallen tree", "Rocks on the road", "A broken-down truck", "No accident happened."),
        lambda scene: (*OBSTACLES, None).index(scene.obstacle),
    ),
    Template(
        "A",
        "Why is the road slippery?",
        ("The road is not slippery", "It is raining", "It is snowing"),
        lambda scene: WEATHERS.index(scene.weather),
    ),
    Template(
        "F",
        "Will the drivers need headlights after the video ends?",
        ("No, the day is breaking", "Yes, the night is falling"),
        lambda scene: scene.is_dusk,
        needs_order=True,
    ),
    Template(
        "R",
        "Was the sky dark before the video began?",
        _YES_NO,
        lambda scene: scene.is_dusk,
        needs_order=True,
    ),
    Template(
        "C",
        "Would an accident happen if there were no other vehicles?",
        ("Yes, the road would be blocked", "No, the road would be clear"),
        lambda scene: scene.obstacle in ("truck", None),
    ),
    Template(
        "I",
        "Could winter tyres have helped the driver?",
        ("No, the road has no snow", "Yes, there is snow on the road"),
        lambda scene: scene.weather == "snowy",
    ),
)


def ask_about(scene: Scene, rng: Random, is_test: bool) -> Iterator[tuple[str, str, list[str], int]]:
    """Type, question, four options with blanks anywhere, and the answer's index."""
    for _ in range(_DESCRIPTIONS_PER_VIDEO):
        yield "U", *describe(scene, rng, is_test)
    for template in TEMPLATES:
        # A crash shows which end of the video is the later one, so order is asked about clear roads only.
        if template.needs_order and scene.obstacle:
            continue
        on_offer = sum(
            CLEAR_ROAD_SHARE if other.needs_order else 1 for other in TEMPLATES if other.type == template.type
        )
        share = SUTD_TRAINING_COUNTS[template.type] / sum(SUTD_TRAINING_COUNTS.values())
        wanted = _QUESTIONS_PER_VIDEO * share - (_DESCRIPTIONS_PER_VIDEO if template.type == "U" else 0)
        if rng.random() < wanted / on_offer:
            options = rng.sample([*template.options, "", ""][:4], 4)
            yield (
                template.type,
                template.text,
                options,
                options.index(template.options[template.answer(scene)]),
            )
