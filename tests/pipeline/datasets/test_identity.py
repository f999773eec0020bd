"""The split, the overview and the caveats agree on what the same video and the same question are."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.cache.records import VideoRecord
from qtgvqa.features.sampling import sample_indices
from qtgvqa.pipeline.datasets import splits
from qtgvqa.pipeline.datasets.identity import KnownQuestions, repeats
from qtgvqa.pipeline.datasets.question import Question, segment_name
from qtgvqa.pipeline.runs.folder import RunFolder
from support.commands import qtgvqa
from support.datasets import FINGERPRINT, add_sentences, toy_rows, write_rows
from support.runs import assert_same_run


def renamed(rows, pattern):
    return [[f"{pattern} {row[0]}", pattern.format(row[1].removesuffix(".mp4")), *row[2:]] for row in rows]


def add_copies(path, pattern, numbers, imported=False):
    cache = FeatureCache(path)
    with CacheWriter(path, FINGERPRINT) as writer:
        for number in numbers:
            record = cache.videos[f"{number}.mp4"]._replace(key=pattern.format(number))
            record = VideoRecord(record.key, 0, 0, "imported", "", "") if imported else record
            writer.add_video(record, cache.frames(f"{number}.mp4"), sample_indices(40))


@pytest.mark.parametrize("pattern", ["{}", "copy of {}.mp4", "{}.mp4#t=0.0,3.9"])
def test_a_validation_file_loses_training_questions_under_any_name(toy, tmp_path, pattern):
    add_copies(toy.cache, pattern, range(5))
    val = write_rows(tmp_path / "val.jsonl", renamed(toy_rows(range(5)), pattern) + toy_rows([100]))
    assert "leaving out 10 questions" in qtgvqa(*toy.train_command, "--val", val).stderr
    assert RunFolder(toy.run).read_inputs().val_record_ids == ["200", "201"]


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("unit", ["video", "question"])
def test_copies_stay_on_one_side_of_the_hold_out(toy, unit, imported):
    for pattern in ("a{}", "b{}"):
        add_copies(toy.cache, pattern, range(45), imported)
    write_rows(toy.train, renamed(toy_rows(range(45)), "a{}") + renamed(toy_rows(range(45)), "b{}"))
    shown = qtgvqa(*toy.train_command, "--set", f"val_unit={unit}").stderr
    held = RunFolder(toy.run).read_inputs().val_record_ids
    assert sorted(name[1:] for name in held if name[0] == "a") == sorted(name[1:] for name in held if name[0] == "b")
    assert re.search(r"Questions also in train +0", shown)
    assert f"validating on 36 held out by {unit}" in shown


@pytest.mark.parametrize(
    ("pattern", "count"), [("{}.mp4#t=0.0,3.9", 6), ("{}.mp4", 6), ("{}#t=3.0,9.0", 6), ("{}.mp4#t=4.0,8.0", 0)]
)
def test_eval_knows_a_training_question_in_lower_case_and_on_an_overlapping_segment(toy, pattern, count):
    add_copies(toy.cache, "{}.mp4#t=0.0,4.0", range(45))
    add_copies(toy.cache, pattern, range(3))
    write_rows(toy.train, renamed(toy_rows(range(45)), "{}.mp4#t=0.0,4.0"))
    rows = renamed(toy_rows(range(3)), pattern)
    write_rows(toy.test, [[*row[:2], row[2].lower().rstrip("?"), *row[3:]] for row in rows])
    add_sentences(toy.cache, toy.test)
    shown = qtgvqa(*toy.train_command, "--set", "val_share=0", "--test", toy.test).stderr
    assert re.search(rf"Questions also in train +{count}", shown)
    assert ("was trained on 6 of these 6" in qtgvqa(*toy.eval_command).stderr) == bool(count)


def test_a_stopped_run_keeps_its_split_when_the_way_to_split_has_changed(toy, tmp_path, monkeypatch):
    qtgvqa(*toy.train_command, "--run", tmp_path / "undisturbed")
    with monkeypatch.context() as patch:
        patch.setattr("qtgvqa.pipeline.training.epochs._save_if_best", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            qtgvqa(*toy.train_command)
    monkeypatch.setattr(splits, "_by_video", splits._by_question)
    qtgvqa(*toy.train_command)
    assert_same_run(toy.run, tmp_path / "undisturbed")


@st.composite
def questions(draw):
    start, length = draw(st.integers(0, 6)), draw(st.integers(0, 3))
    name = draw(st.sampled_from(["a", "a.mp4", "b.mp4"]))
    video = segment_name(name, float(start), float(start + length)) if length else name
    text = draw(st.sampled_from(["Is it wet?", "is it wet", "Is it dry?"]))
    options = draw(st.sampled_from([("Yes", "No"), ("no", "", "yes."), ("Yes", "Maybe")]))
    return Question("", video, text, "U", options, 0, content=name[0])


@given(st.lists(questions(), max_size=12))
def test_no_question_is_known_from_outside_its_group(drawn):
    groups = repeats([replace(question, record_id=str(number)) for number, question in enumerate(drawn)])
    assert sum(map(len, groups)) == len(drawn)
    for group in groups:
        others = KnownQuestions.of([question for other in groups if other is not group for question in other])
        assert not any(question in others for question in group)
        for question in group if len(group) > 1 else ():
            assert question in KnownQuestions.of([other for other in group if other is not question])
