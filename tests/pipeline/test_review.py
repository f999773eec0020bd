"""The page of questions with their clips, in a real browser."""

import csv
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.ask import Answerer
from qtgvqa.pipeline.evaluate import evaluate
from support.commands import contents, qtgvqa
from support.videos import shown_numbers, write_video

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def made(tmp_path_factory, tiny_backbone):
    data = tmp_path_factory.mktemp("data")
    for video in range(6):
        write_video(data / f"videos/{video}.mp4", 20, first=100 * video)
    for split, videos in (("train", range(3)), ("test", range(3, 6))):
        rows = [
            [f"{video}.mp4", f"Is it {number}?", f"{MARKUP}|no", "AB"[number % 2], MARKUP if number < 2 else "plain"]
            for video in videos
            for number in range(10)
        ]
        with (data / f"{split}.csv").open("w") as file:
            csv.writer(file).writerows([["video", "question", "options", "answer", "type"], *rows])
    places = ["--data", data, "--cache", data / "cache", "--run", data / "run"]
    qtgvqa(
        "all", *places, "--backbone", tiny_backbone, "--clips", 4, "--frames", 3, "--model", "qtg-plus", "--epochs", 1
    )
    write_video(data / "videos/5.mp4", 20, first=1)
    output = qtgvqa("review", *places)
    page = data / "run-review/review.html"
    rows = json.loads(re.search(r'id="rows">(.*?)</script>', page.read_text())[1])
    weights = f"{tiny_backbone.partition(':')[2]}/open_clip_model.safetensors"
    return SimpleNamespace(data=data, places=places, output=output, page=page, rows=rows, weights=weights)


def test_it_shows_the_frames_that_the_model_saw_with_evals_answers(made):
    evaluation = evaluate(made.data / "test.csv", made.data / "cache", made.data / "run")
    np.testing.assert_allclose([row["chances"] for row in made.rows], evaluation.probabilities, atol=1e-4)
    first = made.rows[0]
    strip = np.asarray(Image.open(made.page.parent / first["strip"]).resize((4 * 224, 224)))
    frames = np.stack(np.split(strip.transpose(2, 0, 1), 4, axis=2))
    assert shown_numbers(frames) == (300 + FeatureCache(made.data / "cache").frame_indices("3.mp4")[:, 1]).tolist()
    assert "5.mp4: it is another file than the one that the model saw" in made.output.stderr

    answerer = Answerer(made.data / "run", weights=made.weights)
    asked = first["text"], first["options"], first["type"]
    answer = answerer.ask(made.data / "videos/3.mp4", *asked, strip=made.data / "strip.png")
    assert first["effects"] == pytest.approx(answer.clip_effects, abs=0.05)


def test_the_run_holds_no_footage_and_a_rerun_changes_nothing(made):
    assert not list((made.data / "run").rglob("*.jpg"))
    before = contents(made.page.parent)
    (made.page.parent / f"clips/{'0' * 20}.jpg").write_text("of an earlier page")
    qtgvqa("review", *made.places)
    assert contents(made.page.parent) == before
    assert (
        "has none of the questions' videos"
        in qtgvqa("review", *made.places, "--videos", made.data / "run", status=2).stderr
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_filters_and_turns_pages_and_runs_no_markup_of_the_users(made):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints = []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, complaints.append)
        page.goto(made.page.as_uri())
        count, cards = page.locator("output"), page.locator("article")
        assert (count.inner_text(), cards.count()) == ("1 to 25 of 30", 25)
        page.wait_for_load_state("networkidle")
        assert page.locator("article img").first.evaluate("picture => picture.naturalWidth") == 4 * 144
        assert MARKUP in cards.first.inner_text()
        page.get_by_label("Next page").click()
        assert (count.inner_text(), page.get_by_text("No pictures").count()) == ("26 to 30 of 30", 5)

        page.select_option("[name=type]", MARKUP)
        assert cards.count() == 6
        page.select_option("[name=type]", "plain")
        page.select_option("[name=outcome]", "wrong")
        page.select_option("[name=order]", "sure")
        wrong = [row for row in made.rows if row["type"] == "plain" and not row["isRight"]]
        surest = max(wrong, key=lambda row: max(row["chances"]))
        assert cards.count() == len(wrong)
        assert cards.first.locator("small").inner_text().endswith(f"id {surest['id']}")
        page.get_by_label("Search").fill("no such words")
        assert (count.inner_text(), complaints) == ("None", [])
