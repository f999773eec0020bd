"""A video's clips side by side, over how much each mattered to an answer."""

from pathlib import Path

from matplotlib.figure import Figure
from numpy.typing import NDArray

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.features.video.sampled import SampledVideo
from qtgvqa.pipeline.reports.drawing import COLOURS, saved, short, style

_SMALLEST_SCALE = 0.5  # so that effects too small to matter also look small


@style
def save_strip(path: Path, video: SampledVideo, effects: NDArray, question: str, answer: str, chance: float) -> None:
    """`effects` has one for each clip."""
    middles = video.rows[:, video.rows.shape[1] // 2]
    figure = Figure(figsize=(min(20, max(7, 1.2 * len(effects))), 3.2), layout="compressed")
    pictures, bars = figure.subplots(2, 1, sharex=True)
    for clip, row in enumerate(middles):
        pictures.imshow(video.pixels[row].transpose(1, 2, 0), extent=(clip - 0.48, clip + 0.48, 0, 0.96))
    pictures.set_title(f"{short(question, 70)}   {short(answer, 40)} ({chance:.0%})", size=11)
    pictures.set(xlim=(-0.5, len(effects) - 0.5), ylim=(0, 0.96))
    pictures.set_axis_off()
    bars.bar(range(len(effects)), effects, color=[COLOURS[0] if effect > 0 else COLOURS[3] for effect in effects])
    bars.axhline(0, color="#666666", linewidth=0.8)
    bars.set_xticks(range(len(effects)), [f"{first}\N{EN DASH}{last}" for first, last in video.indices[:, [0, -1]]])
    bars.set(xlabel="Frames", ylabel="Support for the answer\n(log-odds)")
    bars.set_ylim(1.1 * min(effects.min(), -0.1), 1.1 * max(effects.max(), _SMALLEST_SCALE))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, saved(figure, path.suffix[1:].lower()))
