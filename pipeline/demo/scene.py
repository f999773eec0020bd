"""What happens in a demo video. The pictures and the answers both follow from it."""

from dataclasses import dataclass
from random import Random

SURROUNDINGS = ("countryside", "modern city", "desert", "seaside")
WEATHERS = ("sunny", "rainy", "snowy")
COLOURS = ("red", "blue", "yellow")
OBSTACLES = ("fallen tree", "rocks", "truck")
CLEAR_ROAD_SHARE = 0.4


@dataclass(frozen=True)
class Scene:
    surroundings: str
    weather: str
    car_colour: str
    obstacle: str | None  # what the car runs into
    is_dusk: bool  # day turns to night, or else night to day: the same light in the other order
    drives_left: bool
    layout_seed: int


def draw_scene(rng: Random) -> Scene:
    return Scene(
        surroundings=rng.choice(SURROUNDINGS),
        weather=rng.choice(WEATHERS),
        car_colour=rng.choice(COLOURS),
        obstacle=rng.choice(OBSTACLES) if rng.random() >= CLEAR_ROAD_SHARE else None,
        is_dusk=rng.random() < 0.5,
        drives_left=rng.random() < 0.5,
        layout_seed=rng.getrandbits(32),
    )
