import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.pipeline.runs.checkpoints import load_checkpoint
from qtgvqa.pipeline.scoring.calibration import calibration_error, fit_temperature, probabilities
from support.commands import qtgvqa


@given(st.floats(0.01, 100))
def test_the_temperature_that_drew_the_answers_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4))
    logits[::2, 1] = -np.inf
    answers = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * temperature, answers) == pytest.approx(temperature, rel=0.08)


def test_a_few_right_answers_do_not_promise_certainty():
    scores = np.tile([5.0, 0, -np.inf], (8, 1))
    np.testing.assert_allclose(probabilities(scores, fit_temperature(scores, np.zeros(8, int)))[0], [0.9, 0.1, 0])


def test_the_error_worked_out_by_hand():
    chances = np.array([[0.9, 0.1], [0.1, 0.9], [0.55, 0.45], [1, 0]])
    assert calibration_error(chances, np.array([0, 0, 0, 0])) == pytest.approx(100 * (0.8 + 0.45) / 4)


def test_eval_uses_the_temperature_from_validation_and_train_adds_a_missing_one(toy):
    qtgvqa(*toy.train_command)
    fitted = load_checkpoint(toy.run / "inference.pt")
    assert fitted["type_accuracy"] == 100
    (toy.run / "inference.pt").unlink()
    assert "not calibrated yet" in qtgvqa(*toy.eval_command).stderr
    qtgvqa(*toy.train_command)
    output = qtgvqa(*toy.eval_command).stdout
    calibration = json.loads((toy.run / "calibration.json").read_text())
    assert calibration["temperature"] == fitted["temperature"]
    assert f"Calibration error: {calibration['calibration_error']:.1f}" in output
    chances, chosen = (
        np.loadtxt(toy.run / f"{n}.csv", delimiter=",", skiprows=1) for n in ("probabilities", "predictions")
    )
    np.testing.assert_array_equal(chances[:, 1:].argmax(1), chosen[:, 1])
    np.testing.assert_allclose(chances[:, 1:].sum(1), 1, atol=1e-5)
