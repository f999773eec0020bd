"""A ratio means something only if the yardsticks do the same job. Nothing is timed here."""

import numpy as np
import open_clip
import pytest
import torch

from benchmarks import yardsticks
from benchmarks.footage import generated_video, repeated_video
from qtgvqa.features.clip.encoder import ClipEncoder
from qtgvqa.features.sampling import sample_indices
from qtgvqa.features.video.read import read_video


def test_the_extraction_yardsticks_give_our_features(tmp_path):
    pytest.importorskip("decord")
    torch.manual_seed(0)
    vision, text = {"layers": 2, "width": 128, "patch_size": 32}, {"layers": 1, "width": 64, "heads": 1}
    clip, cpu = open_clip.CLIP(64, vision, text).eval().requires_grad_(False), torch.device("cpu")
    path = repeated_video(generated_video(tmp_path, 90, "h264", 0.4), 2, tmp_path / "twice.mp4")
    [(_, distinct)] = ClipEncoder(clip, [cpu], torch.float32).embed_videos([(0, read_video(path).pixels)])
    ours = torch.from_numpy(distinct[sample_indices(20).flatten()]).float()
    step_between_frames = np.linalg.norm(np.diff(distinct, axis=0), axis=1).min()
    for theirs in (
        yardsticks.published_extraction(clip, path, cpu),
        yardsticks.careful_extraction(clip, path, cpu, torch.float32),
        *yardsticks.careful_extraction_for_a_gpu(clip, [path], cpu, torch.float32, workers=0),
    ):
        assert torch.cosine_similarity(ours, theirs).min() > 0.999
        assert (ours - theirs).norm(dim=1).max() < step_between_frames / 2
