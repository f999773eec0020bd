"""From a spreadsheet of segments to an answer, with a backbone and a sampling of the user's choice."""

import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.ask import Answerer
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import split_segment
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.evaluate import evaluate
from support.backbones import write_backbone
from support.commands import qtgvqa
from support.datasets import read_csv
from support.videos import write_video

QUESTION = ["--question", "Is it high?", "--option", "Yes", "--option", "No"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for split, numbers in (("train", range(8)), ("test", range(8, 10))):
        rows = [["video", "start", "end", "question", "options", "answer", "type"]]
        for n in numbers:
            write_video(data / f"videos/sub/{n}.mp4", 30, first=100 * n)
            rows.append([n, 0.2, 1, "Is it high?", "Yes|No", "Yes" if n > 3 else "No", "height"])
            rows.append([n, "", "", "What colour is it?", "red|blue|grey", "blue", "colour"])
        with (data / f"{split}.csv").open("w") as file:
            csv.writer(file).writerows(rows)
    places = ["--data", data, "--cache", data / "cache"]
    features = ["--backbone", write_backbone(data / "backbone"), "--clips", 4, "--frames", 3, "--resize", "crop"]
    output = qtgvqa("all", *places, *features, "--tiles", "--run", data / "run", "--epochs", 2)
    weights = (data / "backbone").rename(data / "moved") / "open_clip_model.safetensors"
    return SimpleNamespace(
        data=data, places=places, output=output, run=data / "run", video=data / "videos/sub/8.mp4", weights=weights
    )


def test_the_cache_follows_the_options(made):
    cache = FeatureCache(made.data / "cache")
    assert (cache.frames("3").shape, cache.stacked_tiles(["3"]).shape) == ((4, 3, 48), (1, 17, 48))
    assert cache.frame_indices("3#t=0.2,1.0")[:, 1].tolist() == [9, 13, 17, 21]
    assert (
        "clips is 4 against 8"
        in qtgvqa("extract", *made.places, "--weights", made.weights, "--clips", 8, status=2).stderr
    )


def test_the_segments_of_a_video_stay_on_one_side_of_the_split(made):
    assert ["also", "in", "train", "0", "0"] in [line.split() for line in made.output.stderr.splitlines()]


@pytest.mark.parametrize("model", ["qtg", "qtg-plus", "clip", "efficient-videoqa", "dualvgr", "cmcir", "lora"])
def test_ask_agrees_with_eval(made, tmp_path, model):
    settings = "--model", model, "--epochs", 2, "--set", "precision=fp32"
    qtgvqa("train", *made.places, "--run", tmp_path, *settings, "--weights", made.weights)
    evaluation = evaluate(made.data / "test.csv", made.data / "cache", tmp_path, weights=made.weights)
    answerer = Answerer(tmp_path, weights=made.weights)
    for at, question in enumerate(read_annotations(made.data / "test.csv").questions[:2]):
        answer = answerer.ask(made.video, question.text, question.options, segment=split_segment(question.video)[1])
        assert (answer.index, answer.type, answer.type_is_predicted) == (
            evaluation.predictions[at],
            question.type,
            True,
        )
        np.testing.assert_allclose(answer.probabilities, evaluation.probabilities[at], atol=0.01)


def test_the_command_and_its_strip(made, tmp_path):
    command = ["ask", made.video, "--run", made.run, *QUESTION]
    assert "--weights" in qtgvqa(*command, status=2).stderr
    command += ["--weights", made.weights]
    assert "Type: height, assumed" in qtgvqa(*command).stdout
    answer = json.loads(qtgvqa(*command, "--type", "COLOUR", "--json", "--strip", tmp_path / "a.png").stdout)
    assert (answer["type"], answer["type_is_predicted"], answer["is_calibrated"]) == ("colour", False, True)
    assert sum(answer["probabilities"]) == pytest.approx(1)
    assert len(set(answer["clip_effects"])) == 4
    assert Image.open(tmp_path / "a.png").width > 1000


def test_a_replaced_file_is_watched_again_and_bad_input_is_named(made, tmp_path):
    answerer, video = Answerer(made.run, weights=made.weights), shutil.copy(made.video, tmp_path / "a.mp4")
    first = answerer.ask(video, "Is it high?", ["Yes", "No"])
    write_video(video, 30, first=1)
    assert answerer.ask(video, "Is it high?", ["Yes", "No"]).probabilities != first.probabilities
    (tmp_path / "text.mp4").write_text("not a video")
    for changes, cause in [
        ({"video": tmp_path / "text.mp4"}, "text.mp4: it is not a video"),
        ({"video": tmp_path / "gone.mp4"}, "no such file"),
        ({"options": ["Yes", " "]}, "from 2 to 64 different options"),
        ({"options": {"A": "Yes", "B": "No"}}, "list of strings"),
        ({"options": [1, 2]}, "list of strings"),
        ({"type": "size"}, "only on colour, height"),
        ({"segment": (2, 1)}, "start before its end"),
        ({"strip": video}, "a file of its own"),
    ]:
        with pytest.raises(InputError, match=cause):
            answerer.ask(**{"video": video, "question": "Is it high?", "options": ["Yes", "No"]} | changes)


def test_a_backbone_with_an_edited_config_is_refused(made, tmp_path):
    config = shutil.copytree(made.weights.parent, tmp_path / "copy") / "open_clip_config.json"
    config.write_text(config.read_text().replace("0.4", "0.9"))
    with pytest.raises(InputError, match="config_sha256"):
        Answerer(made.run, weights=config.with_name(made.weights.name))


def test_a_file_of_questions_gets_evals_answers_from_a_folder_and_an_exported_model(made, tmp_path):
    qtgvqa("export", made.run, "--out", tmp_path / "model.safetensors")
    model = ["--run", tmp_path / "model.safetensors", "--weights", made.weights, "--questions", made.data / "test.csv"]
    listed = json.loads(qtgvqa("ask", made.data / "videos", *model, "--out", tmp_path / "a.csv", "--json").stdout)
    evaluation = evaluate(made.data / "test.csv", made.data / "cache", made.run)
    np.testing.assert_allclose([row["probabilities"][:2] for row in listed], evaluation.probabilities[:, :2], atol=0.01)
    questions = read_annotations(made.data / "test.csv").questions
    rows = read_csv(tmp_path / "a.csv")
    assert [row["answer"] for row in rows] == [
        q.options[at] for q, at in zip(questions, evaluation.predictions, strict=True)
    ]
    assert [rows[0][name] for name in ("video", "start", "expected")] == [str(made.video), "0.2", "Yes"]

    result = qtgvqa("ask", made.video, *model, "--out", tmp_path / "a.csv")
    assert "Passing over 2 questions" in result.stderr
    assert sorted(len(read_csv(file)) for file in tmp_path.glob("a*.csv")) == [2, 4]


def test_questions_without_a_video_go_to_every_one_and_a_bad_video_loses_no_answer(made, tmp_path):
    videos = shutil.copytree(made.video.parent, tmp_path / "videos", ignore=shutil.ignore_patterns("[2-9].mp4"))
    (videos / "broken.mp4").write_text("not a video")
    (sheet := tmp_path / "sheet.csv").write_text("question,options\n=Is it high?,=1+1|=2\nWhat colour is it?,red|blue")
    command = ["ask", videos, "--run", made.run, "--weights", made.weights, "--questions", sheet, "--out"]
    (videos / "camera.dav").touch()
    messages = qtgvqa(*command, tmp_path / "a.csv", status=1).stderr
    assert "broken.mp4: it is not a video" in messages
    assert "camera.dav" in messages
    rows = read_csv(tmp_path / "a.csv")
    assert [(row["video"][-5:], row["id"]) for row in rows] == [(f"{n}.mp4", i) for n in "01" for i in "12"]
    assert (rows[0]["question"], rows[0]["answer"][:2], rows[1]["type"]) == ("'=Is it high?", "'=", "colour")
    assert "no file of answers" in qtgvqa(*command, sheet, status=2).stderr
    assert "Give either" in qtgvqa(*command, tmp_path / "b.csv", *QUESTION, status=2).stderr


def test_answers_so_far_survive_ctrl_c(made, tmp_path, monkeypatch):
    score, calls = Answerer._score, []

    def stop_at_the_third(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(Answerer, "_score", stop_at_the_third)
    command = ["ask", made.video.parent, "--run", made.run, "--weights", made.weights, *QUESTION]
    qtgvqa(*command, "--out", tmp_path / "a.csv", status=1)
    assert [(file.name, len(read_csv(file))) for file in tmp_path.iterdir()] == [("a-partial.csv", 2)]


def test_without_a_run_real_clip_tells_a_colour(tmp_path):
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
        for number in range(2):
            Image.new("RGB", (64, 64), colour).save(tmp_path / colour / f"{number}.png")
    options = [f"--option={colour}" for colour in ("green", "red", "blue")]
    rows = json.loads(qtgvqa("ask", tmp_path, "--question", "What color is the wall?", *options, "--json").stdout)
    assert [(row["answer"], row["is_calibrated"]) for row in rows] == [("blue", False), ("red", False)]
