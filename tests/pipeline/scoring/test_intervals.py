import numpy as np
import pytest

from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.scoring.intervals import paired_intervals, student_t

AVG_ACC = -3


def questions_of(counts, videos):
    """Option 0 is right."""
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return [Question(str(at), str(at % videos), "?", kind, ("a", "b"), 0) for at, kind in enumerate(kinds)]


def simulated_runs(rng, difficulty, accuracy, seeds, deviation):
    """Predictions. A run gets the easier questions right, up to a level that varies with its seed; some are luck."""
    shape = seeds, len(difficulty)
    difficulty = np.where(rng.random(shape) < 0.15, rng.random(shape), difficulty)
    levels = rng.normal(accuracy, deviation, (seeds, 1)) / 100
    return (difficulty > levels).astype(int).tolist()


def share_of_verdicts(trials, lead, seeds, deviations):
    """For each column, how often the interval excludes 0."""
    rng, questions = np.random.default_rng(0), questions_of({"density": 246, "order": 144, "weather": 82}, 150)
    verdicts = []
    for _ in range(trials):
        difficulty = rng.random(len(questions))
        first = simulated_runs(rng, difficulty, 80 + lead, seeds[0], deviations[0])
        second = simulated_runs(rng, difficulty, 80, seeds[1], deviations[1])
        verdicts.append([low > 0 or high < 0 for low, high in paired_intervals(questions, first, second)])
    return np.mean(verdicts, 0)


@pytest.mark.parametrize(("seeds", "deviations"), [((3, 3), (1.8, 1.8)), ((2, 5), (4, 0))])
def test_equal_models_are_seldom_told_apart(seeds, deviations):
    assert share_of_verdicts(300, 0, seeds, deviations).max() <= 0.07


def test_a_clear_lead_is_found():
    assert share_of_verdicts(100, 10, (3, 3), (1.8, 1.8))[AVG_ACC] >= 0.85


def test_an_interval_worked_out_on_paper():
    first = [[0] * right + [1] * (100 - right) for right in (70, 80, 90)]
    second = [[0] * 50 + [1] * 50] * 3
    gaps = [1] * 20 + [2 / 3] * 10 + [1 / 3] * 10 + [0] * 60
    by_videos = 1.9842 * 100 * np.std(gaps, ddof=1) / np.sqrt(100)  # t for 99 degrees of freedom
    by_seeds = 4.3027 * 10 / np.sqrt(3)  # t for 2
    margin = np.hypot(by_videos, by_seeds)
    intervals = paired_intervals(questions_of({"U": 100}, 100), first, second)
    np.testing.assert_allclose(intervals, [(30 - margin, 30 + margin)] * 4, atol=0.01)


def test_questions_on_one_video_count_as_one():
    def interval(copies):
        first, second = [0] * 8 + [1] * 2, [0] * 5 + [1] * 5
        return paired_intervals(questions_of({"U": 10 * copies}, 10), [first * copies] * 2, [second * copies] * 2)

    np.testing.assert_allclose(interval(7), interval(1))


@pytest.mark.parametrize("seeds", [(1, 1), (1, 3), (3, 1)])
def test_one_seed_gives_no_interval(seeds):
    assert paired_intervals(questions_of({"U": 20}, 20), [[0] * 20] * seeds[0], [[1] * 20] * seeds[1]) is None


def test_pairing_sees_a_lead_that_is_the_same_on_every_video():
    intervals = paired_intervals(questions_of({"A": 18, "B": 18}, 18), [[0] * 36] * 2, [[1] * 18 + [0] * 18] * 2)
    np.testing.assert_allclose(intervals[:3], [(100, 100), (0, 0), (50, 50)], atol=1e-9)


@pytest.mark.parametrize("videos", [1, 4])
def test_too_few_videos_allow_any_difference(videos):
    assert set(paired_intervals(questions_of({"U": 8}, videos), [[0] * 8] * 2, [[1] * 8] * 2)) == {(-100, 100)}


def test_one_rare_question_decides_neither_its_type_nor_ifwaa():
    questions = questions_of({"common": 200, "rare": 1}, 201)
    _, rare, _, ifwaa, _ = paired_intervals(questions, [[0] * 201] * 3, [[0] * 200 + [1]] * 3)
    assert rare == ifwaa == (-100, 100)


@pytest.mark.parametrize(("freedom", "value"), [(1, 12.706), (1.5, 6.017), (2, 4.303), (4, 2.776), (10_000, 1.960)])
def test_students_t_matches_the_tables(freedom, value):
    assert student_t(freedom) == pytest.approx(value, abs=0.002)
