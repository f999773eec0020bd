"""Five questions about three videos, with every field that a model can read."""

from dataclasses import fields, replace

import torch

from qtgvqa.features.sampling import sample_indices
from qtgvqa.models.batch import Batch, Wording

WIDTH = 16
ANSWERS = torch.tensor([0, 2, 0, 2, 2])
OPTIONS = [
    ("a", "b", "c", "d"),
    ("", "yes", "no", ""),
    ("a", "", "a red bus", "d"),
    ("b", "c", "a", ""),
    ("x", "", "y", ""),
]
PER_VIDEO, PER_OPTION = ("frames", "frame_indices", "tiles"), ("statements", "options", "joined", "is_option")


def make_batch(width=WIDTH):
    torch.manual_seed(1)
    indices = torch.stack([torch.from_numpy(sample_indices(count)) for count in (40, 200, 300)])
    return Batch(
        frames=torch.stack([torch.randn(300, width)[video] for video in indices]),
        frame_indices=indices,
        video_of=torch.tensor([2, 0, 0, 1, 2]),
        questions=torch.randn(5, width),
        is_option=torch.tensor([[bool(option) for option in row] for row in OPTIONS]),
        types=torch.tensor([0, 1, 2, 0, 0]),
        wordings=[Wording("What is it?", row, [option and f"It is {option}." for option in row]) for row in OPTIONS],
        footage=[2, 0, 0, 1, 2],
        tiles=torch.randn(3, 50, width),
        **{name: torch.randn(5, 4, width) for name in PER_OPTION[:3]},
    )


def alone(batch, row):
    video = int(batch.video_of[row])
    starts = {field.name: video if field.name in PER_VIDEO else row for field in fields(Batch)}
    return Batch(
        **{name: getattr(batch, name)[at : at + 1] for name, at in starts.items()} | {"video_of": torch.tensor([0])}
    )


def with_options_in(order, batch):
    wordings = [Wording(w.question, *([part[at] for at in order] for part in w[1:3])) for w in batch.wordings]
    return replace(batch, wordings=wordings, **{name: getattr(batch, name)[:, order] for name in PER_OPTION})
