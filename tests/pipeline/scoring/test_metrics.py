import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.pipeline.datasets.matching import read_predictions
from qtgvqa.pipeline.datasets.predictions import format_predictions
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.scoring.intervals import bootstrap_intervals
from qtgvqa.pipeline.scoring.metrics import chance_summaries, compute_metrics
from support.commands import qtgvqa
from support.datasets import write_rows


def question(kind, video="a", options=("a", "b", "c", "d")):
    return Question("0", video, "?", kind, options, 0)


def test_values_worked_out_on_paper():
    metrics = compute_metrics([question("U")] * 4 + [question("F", options=("a", "", "b", ""))], [0, 1, 2, 3, 0])
    assert metrics.pop("per_type") == {
        "U": {"accuracy": 25, "count": 4, "chance": 25},
        "F": {"accuracy": 100, "count": 1, "chance": 50},
    }
    # IFWAA = (25 / 0.8 + 100 / 0.2) / (1 / 0.8 + 1 / 0.2)
    assert metrics == pytest.approx({"avg_acc": 40, "ifwaa": 85, "ewaa": 62.5, "chance": 30})


def test_chance_is_weighted_like_each_summary():
    metrics = compute_metrics([question("U")] * 4 + [question("F", options=("a", "b"))], [0] * 5)
    assert chance_summaries(metrics) == pytest.approx({"avg_acc": 30, "ifwaa": 45, "ewaa": 37.5})


def test_the_papers_own_row_of_table_1():
    counts, accuracies = [3594, 222, 299, 185, 148, 1625], [44.7, 44.8, 48.2, 56.8, 41.9, 47.8]
    questions, predictions = [], []
    for kind, count, accuracy in zip("UFRCIA", counts, accuracies, strict=True):
        questions += [question(kind)] * count
        predictions += [int(index >= round(count * accuracy / 100)) for index in range(count)]
    metrics = compute_metrics(questions, predictions)
    assert (metrics["ifwaa"], metrics["ewaa"]) == pytest.approx((47.6, 47.4), abs=0.15)


@given(st.lists(st.tuples(st.sampled_from("UAF"), st.integers(0, 1)), min_size=1))
def test_the_equations_in_exact_fractions(outcomes):
    groups = [[chosen for kind, chosen in outcomes if kind == name] for name in {kind for kind, _ in outcomes}]
    pairs = [(Fraction(100 * group.count(0), len(group)), Fraction(len(group), len(outcomes))) for group in groups]
    metrics = compute_metrics([question(kind) for kind, _ in outcomes], [chosen for _, chosen in outcomes])
    assert metrics["avg_acc"] == pytest.approx(float(sum(a * f for a, f in pairs)))
    assert metrics["ifwaa"] == pytest.approx(float(sum(a / f for a, f in pairs) / sum(1 / f for _, f in pairs)))
    assert metrics["ewaa"] == pytest.approx(float(sum(a for a, _ in pairs) / len(pairs)))


@pytest.mark.parametrize(("videos", "half_width"), [(400, 4.9), (100, 9.8)])
def test_intervals_follow_the_number_of_videos(videos, half_width):
    """Half the videos are all right and half all wrong, so the half-width is 1.96 x 50 / sqrt(videos)."""
    questions = [question("U", str(index % videos)) for index in range(400)]
    summaries, types = bootstrap_intervals(questions, [index % 2 for index in range(400)])
    assert summaries["avg_acc"] == types["U"] == pytest.approx((50 - half_width, 50 + half_width), abs=0.8)


def test_a_perfect_score_on_ten_videos_is_not_certain():
    questions = [question(kind, str(video)) for kind in "UF" for video in range(10)]
    _, types = bootstrap_intervals(questions, [0] * 10 + [1] * 10)
    assert (*types["U"], *types["F"]) == pytest.approx((69.15, 100, 0, 30.85), abs=0.01)  # Clopper and Pearson


@pytest.fixture
def annotations(tmp_path):
    return write_rows(tmp_path / "a.jsonl", [[n, "a.mp4", "?", "U", "a", "b", "c", "", 1] for n in (1, 2, 3, 4)])


def test_score_reads_the_submission_format_in_any_order(tmp_path, annotations):
    (tmp_path / "p.csv").write_text("record_id, predicted_answer\n4, 3\n1.0, 1.0\n3.0e+00, 1e0\n2, 1")
    result = qtgvqa("score", "--annotations", annotations, "--predictions", tmp_path / "p.csv", "--json")
    assert json.loads(result.stdout)["avg_acc"] == 75
    assert "1 predictions point at a blank option" in result.stderr


def test_score_refuses_anything_but_one_prediction_for_each_question(tmp_path, annotations):
    (tmp_path / "p.csv").write_text("record_id,predicted_answer\n1,1\n1,0\n9,0\n2,4\n3,0.5\n")
    message = qtgvqa("score", "--annotations", annotations, "--predictions", tmp_path / "p.csv", status=2).stderr
    for cause in (
        "line 3: record_id '1' is already predicted",
        "line 4: record_id '9' is not in",
        "line 5: predicted_answer '4'",
        "line 6: predicted_answer '0.5'",
        "no prediction for record_id '4'",
    ):
        assert cause in message


def test_ids_stay_text_in_a_spreadsheet_and_read_back(tmp_path):
    ids = ["=1+1", "'=1+1", "-5", "@x", "a,b"]
    file = read_annotations(write_rows(tmp_path / "a", [[i, "a.mp4", "?", "U", *"abcd", 0] for i in ids]))
    (tmp_path / "p.csv").write_bytes(format_predictions(file.questions, [0, 1, 2, 3, 0]))
    assert (tmp_path / "p.csv").read_text().split()[1:] == ["'=1+1,0", "''=1+1,1", "-5,2", "'@x,3", '"a,b",0']
    assert list(read_predictions(tmp_path / "p.csv", file).values()) == [0, 1, 2, 3, 0]
