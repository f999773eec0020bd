"""A ratio means something only if the yardsticks do the same job. Nothing is timed here."""

import pytest
import torch

from benchmarks import yardsticks
from benchmarks.footage import generated_video, repeated_video
from benchmarks.machine import Machine
from qtgvqa.features.sampling import sample_indices
from qtgvqa.features.video.read import read_video


def test_the_extraction_yardsticks_give_our_features(tmp_path):
    pytest.importorskip("decord")
    machine = Machine("cpu", random_weights=False, folder=tmp_path)
    path = repeated_video(generated_video(tmp_path, 90, "h264", 0.4), 2, tmp_path / "twice.mp4")
    [(_, distinct)] = machine.encoder.embed_videos([(0, read_video(path).pixels)])
    ours = torch.from_numpy(distinct[sample_indices(20).flatten()]).float()
    for theirs in (
        yardsticks.published_extraction(machine.plain_clip, path, machine.device),
        yardsticks.careful_extraction(machine.plain_clip, path, machine.device, machine.dtype),
        *yardsticks.careful_extraction_for_a_gpu(machine.plain_clip, [path], machine.device, machine.dtype, workers=0),
    ):
        assert torch.cosine_similarity(ours, theirs.float()).min() > 0.999
