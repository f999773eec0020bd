"""Draws a scene, from the side of the road."""

from collections.abc import Iterator
from random import Random

from PIL import Image, ImageDraw

from qtgvqa.pipeline.demo.scene import Scene

WIDTH, HEIGHT = 320, 180
_HORIZON, _ROAD_TOP = 78, 104
_CAR_LENGTH = 112

_SKIES = {"sunny": "#6fb7f5", "rainy": "#69717d", "snowy": "#c9d1da"}
_ROADS = {"sunny": "#606065", "rainy": "#3d444f", "snowy": "#dfe4ea"}
_GROUNDS = {"countryside": "#4f9d3a", "modern city": "#9a9a96", "desert": "#e0b86a", "seaside": "#1f6fb8"}
_PAINTS = {"red": "#e01b1b", "blue": "#1b46e0", "yellow": "#f7d511"}
_NIGHT = "#050826"


def render_frames(scene: Scene, count: int) -> Iterator[Image.Image]:
    rng = Random(scene.layout_seed)
    backdrop = _backdrop(scene, rng)
    night = Image.new("RGB", backdrop.size, _NIGHT)
    ground = rng.randint(156, 170)
    obstacle_at = rng.randint(205, 225)
    crash_time = rng.uniform(0.35, 0.6)
    start = rng.randint(-20, 10)
    end = obstacle_at - _CAR_LENGTH if scene.obstacle else rng.randint(170, 215)
    for index in range(count):
        time = index / (count - 1)
        picture = backdrop.copy()
        pen = ImageDraw.Draw(picture)
        if scene.obstacle:
            _draw_obstacle(pen, scene.obstacle, obstacle_at, ground)
        # On a clear road the car is symmetric and goes either way, so a video played backwards is a valid scene.
        travelled = min(time / crash_time, 1) if scene.obstacle else abs(scene.drives_left - time)
        _draw_car(pen, _PAINTS[scene.car_colour], start + (end - start) * travelled, ground)
        _draw_precipitation(pen, scene.weather, rng)
        darkness = min(max(3 * time - 1, 0), 1)
        picture = Image.blend(picture, night, 0.68 * (darkness if scene.is_dusk else 1 - darkness))
        pen = ImageDraw.Draw(picture)
        if (darkness > 0.5) == scene.is_dusk:
            _draw_moon(pen, Random(scene.layout_seed))
        if scene.obstacle and time >= crash_time:
            _draw_fire(pen, obstacle_at, ground, rng)
        yield picture


def _backdrop(scene: Scene, rng: Random) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), _SKIES[scene.weather])
    pen = ImageDraw.Draw(picture)
    if scene.weather != "sunny":
        for x in range(0, WIDTH, 45):
            pen.circle((x + rng.randint(0, 30), rng.randint(-12, 6)), rng.randint(16, 26), "#8d949e")
    pen.rectangle((0, _HORIZON, WIDTH, _ROAD_TOP), _GROUNDS[scene.surroundings])
    for x in range(rng.randint(-20, 10), WIDTH, rng.randint(48, 70)):
        _draw_landmark(pen, scene.surroundings, x + rng.randint(-8, 8), _ROAD_TOP - rng.randint(4, 14), rng)
    pen.rectangle((0, _ROAD_TOP, WIDTH, HEIGHT), _ROADS[scene.weather])
    for x in range(rng.randint(-30, 0), WIDTH, 44):
        pen.rectangle((x, 138, x + 24, 141), "#ffffff")
    return picture


def _draw_landmark(pen: ImageDraw.ImageDraw, surroundings: str, x: int, base: int, rng: Random) -> None:
    if surroundings == "countryside":
        pen.rectangle((x - 2, base - 20, x + 2, base), "#6b4423")
        pen.circle((x, base - 30), rng.randint(12, 18), "#237a2b")
    elif surroundings == "modern city":
        top = base - rng.randint(45, 80)
        pen.rectangle((x, top, x + 36, base), rng.choice(("#4a5568", "#7b8794", "#5d4f4a")))
        for y in range(top + 5, base - 8, 10):
            for left in range(x + 4, x + 32, 11):
                pen.rectangle((left, y, left + 5, y + 5), "#e6f0fa")
    elif surroundings == "desert":
        pen.chord((x - 45, _HORIZON - rng.randint(10, 22), x + 45, _HORIZON + 22), 180, 360, _GROUNDS["desert"])
        pen.line([(x, base), (x, base - 34)], "#3f7d3c", 6)
        pen.line([(x - 9, base - 27), (x - 9, base - 15), (x + 9, base - 15), (x + 9, base - 30)], "#3f7d3c", 4)
    else:
        pen.polygon([(x - 14, base - 6), (x + 14, base - 6), (x + 9, base), (x - 9, base)], "#7a4a21")
        pen.polygon([(x - 2, base - 8), (x - 2, base - 40), (x + 16, base - 8)], "#ffffff")


def _draw_car(pen: ImageDraw.ImageDraw, paint: str, x: float, ground: int) -> None:
    pen.polygon([(x + 18, ground - 30), (x + 36, ground - 52), (x + 76, ground - 52), (x + 94, ground - 30)], paint)
    pen.polygon(
        [(x + 29, ground - 33), (x + 40, ground - 47), (x + 72, ground - 47), (x + 83, ground - 33)],
        "#cfe8f7",
    )
    pen.line([(x + 56, ground - 48), (x + 56, ground - 32)], paint, 3)
    pen.rounded_rectangle((x, ground - 32, x + _CAR_LENGTH, ground - 7), 7, paint)
    _draw_wheels(pen, (x + 24, x + 88), ground)


def _draw_wheels(pen: ImageDraw.ImageDraw, axles: tuple[float, float], ground: int) -> None:
    for x in axles:
        pen.circle((x, ground - 8), 11, "#b8b8b8", "#151515", 6)


def _draw_obstacle(pen: ImageDraw.ImageDraw, obstacle: str, x: int, ground: int) -> None:
    if obstacle == "truck":
        pen.rectangle((x, ground - 74, x + 70, ground - 10), "#f4f4f0", "#555555")
        pen.rounded_rectangle((x + 72, ground - 52, x + 100, ground - 10), 5, "#2f8f83")
        pen.rectangle((x + 82, ground - 46, x + 96, ground - 33), "#cfe8f7")
        _draw_wheels(pen, (x + 18, x + 84), ground)
    elif obstacle == "rocks":
        for dx, dy, radius in ((52, 48, 24), (22, 18, 24), (68, 18, 28), (44, 6, 15)):
            pen.regular_polygon((x + dx, ground - dy, radius), 6, dx, "#8f857a", "#3b352f", 2)
    else:
        pen.line([(x + 2, ground + 4), (x + 66, ground - 44)], "#6b3d17", 17)
        for dx, dy in ((62, 62), (88, 52), (80, 28)):
            pen.circle((x + dx, ground - dy), 21, "#1c8a2c", "#115a1b", 2)


def _draw_precipitation(pen: ImageDraw.ImageDraw, weather: str, rng: Random) -> None:
    for _ in range(0 if weather == "sunny" else 110):
        x, y = rng.randrange(WIDTH), rng.randrange(HEIGHT)
        if weather == "rainy":
            pen.line([(x, y), (x - 4, y + 13)], "#c5d8ee")
        else:
            pen.circle((x, y), 2, "#ffffff")


def _draw_moon(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    pen.circle((rng.randint(30, WIDTH - 30), 15), 11, "#fbf6d5")


def _draw_fire(pen: ImageDraw.ImageDraw, x: int, ground: int, rng: Random) -> None:
    for height in range(60, 110, 14):
        pen.circle((x - 8 + rng.randint(-10, 10), ground - height), rng.randint(11, 16), "#2b2b2b")
    for colour, reach in (("#f2550f", 24), ("#ffc629", 12)):
        tips = [(x - 6 + step * reach / 3, ground - 14 - rng.uniform(0.8, 2.4) * reach) for step in range(-3, 4)]
        pen.polygon([(x - 6 - reach / 2, ground - 6), *tips, (x - 6 + reach / 2, ground - 6)], colour)
