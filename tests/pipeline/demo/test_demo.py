import json
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from qtgvqa.pipeline.demo import run
from qtgvqa.pipeline.demo.descriptions import describe
from qtgvqa.pipeline.demo.questions import SUTD_TRAINING_COUNTS, TEMPLATES, ask_about
from qtgvqa.pipeline.demo.render import render_frames
from qtgvqa.pipeline.demo.scene import Scene, draw_scene
from support.commands import qtgvqa


def test_the_types_have_sutds_proportions():
    rng = Random(0)
    counts = Counter(kind for _ in range(4000) for kind, *_ in ask_about(draw_scene(rng), rng, is_test=False))
    for kind, count in SUTD_TRAINING_COUNTS.items():
        assert counts[kind] / counts.total() == pytest.approx(count / 56_460, rel=0.08)


def test_order_questions_cannot_be_answered_from_the_set_of_frames():
    scene = Scene("desert", "sunny", "red", None, is_dusk=True, drives_left=False, layout_seed=1)
    backwards = replace(scene, is_dusk=False, drives_left=True)
    forward_frames, backward_frames = (np.array(list(render_frames(s, 16)), float) for s in (scene, backwards))
    assert np.abs(forward_frames - backward_frames[::-1]).mean() < 0.05
    assert all((t.answer(scene) != t.answer(backwards)) == t.needs_order for t in TEMPLATES)


def test_descriptions_fit_the_scene_and_the_test_file_has_new_words():
    scene, rng = Scene("desert", "snowy", "red", "truck", is_dusk=True, drives_left=False, layout_seed=1), Random(0)
    words = {False: set(), True: set()}
    for is_test in [False, True] * 100:
        _, options, answer = describe(scene, rng, is_test)
        assert len(set(options)) == 4
        words[is_test].update(options[answer].split())
    assert words[False] < words[True]
    assert {"scarlet", "lorry", "cacti"} <= words[True] - words[False]
    assert words[True].isdisjoint({"blue", "navy", "city", "rain", "rocks", "breaks", "lifts"})


@pytest.mark.usefixtures("tiny_by_default")
def test_a_tiny_demo_goes_through_all_three_stages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(run.SIZES, "small", run.Size(training_videos=12, test_videos=4, frames=4, epochs=2))
    output = qtgvqa("demo").stdout
    metrics = json.loads((tmp_path / "runs/demo-small/metrics.json").read_text())
    assert f"{metrics['avg_acc']:.1f}" in output
    assert "runs/demo-small/report.html" in output
    ranking = dict(line.strip().rsplit(maxsplit=1) for line in output.splitlines()[-4:])
    assert ranking.keys() == {"text only", "untrained CLIP", "qtg", "qtg-plus"}
    assert ranking["untrained CLIP"] == f"{metrics['untrained_clip']['avg_acc']:.1f}"
