import json

import pytest

from support.commands import qtgvqa
from support.datasets import toy_rows, write_rows, write_toy_cache


def test_the_count_stands_beside_every_metric(toy):
    qtgvqa(*toy.train_command)
    qtgvqa(*toy.eval_command)
    whole = json.loads((toy.run / "metrics.json").read_text())
    lost = [9999, "777.mp4", "Why?", "reason", "a", "b", "", "", 0]
    write_rows(toy.test, [*toy_rows(range(100, 118)), *toy_rows([777, 778])[:3], lost])
    message = qtgvqa(*toy.eval_command, status=2).stderr
    for expected in ("777.mp4", "778.mp4", f"qtgvqa extract --videos DIR --cache {toy.cache}", "their 4 questions"):
        assert expected in message

    result = qtgvqa(*toy.eval_command, "--skip-missing")
    metrics = json.loads((toy.run / "metrics.json").read_text())
    score = ["score", "--annotations", toy.test, "--predictions", toy.run / "predictions.csv", "--json"]
    assert "no prediction for record_id '9999'" in qtgvqa(*score, status=2).stderr
    for content in (metrics, whole):
        del content["run"], content["annotations"], content["untrained_clip"]
    assert json.loads(qtgvqa(*score, "--skip-missing").stdout) == metrics
    counts = {name: row.pop("skipped") for name, row in metrics["per_type"].items()}
    assert (metrics.pop("skipped"), counts, metrics) == (4, {"colour": 2, "coin": 1}, whole)
    last_column = {line.split()[0]: line.split()[-1] for line in result.stdout.splitlines() if line}
    assert [last_column[name] for name in ("Type", "colour", "Avg-acc", "IFWAA", "EWAA")] == ["Skipped", *"2444"]
    assert "None remains of the types reason" in result.stderr
    assert ">Skipped<" in (toy.run / "report.html").read_text()


def test_what_training_skipped_follows_the_run(toy):
    write_rows(toy.train, toy_rows(range(47)))
    qtgvqa(*toy.train_command, "--skip-missing")
    assert "Training skipped 4 questions" in qtgvqa(*toy.eval_command).stdout
    assert json.loads((toy.run / "metrics.json").read_text())["skipped_in_training"] == 4
    write_toy_cache(toy.cache, toy.train)
    assert "skipped questions is 4 against 0" in qtgvqa(*toy.train_command, "--skip-missing", status=2).stderr


@pytest.mark.parametrize(("video", "cause"), [("777.mp4", "lacks 1 videos"), ("0.mp4", "lacks 3 sentences")])
def test_neither_every_video_nor_a_sentence_can_be_skipped(toy, video, cause):
    write_rows(toy.train, [[0, video, "A new question?", "U", "a", "b", "", "", 0]])
    assert cause in qtgvqa(*toy.train_command, "--skip-missing", status=2).stderr
