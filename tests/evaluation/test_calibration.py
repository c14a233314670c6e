import numpy as np
import pytest
from scipy.special import softmax

from fibonet.evaluation.calibration import calibrated, calibration_error, fit_temperature


@pytest.mark.parametrize("true_temperature", [0.4, 1.0, 3.0])
def test_the_temperature_that_made_the_labels_is_found(true_temperature):
    generator = np.random.default_rng(0)
    logits = generator.normal(5, 2, (20_000, 4)).astype(np.float32)
    chances = softmax(logits.astype(float) / true_temperature, axis=1)
    targets = generator.multinomial(1, chances).argmax(axis=1)
    temperature = fit_temperature(logits, targets, groups=20)
    assert temperature == pytest.approx(true_temperature, rel=0.04)
    assert calibration_error(targets, calibrated(logits, temperature)) < 0.015


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.array([[9, 0], [0, 9]] * 4, np.float32)
    temperature = fit_temperature(logits, np.array([0, 1] * 4), groups=8)
    assert calibrated(logits, temperature).max() == pytest.approx(9 / 10, abs=1e-3)


def test_a_useless_model_keeps_its_answers():
    logits = np.array([[0.01, 0], [0, 0.01]], np.float32)
    probabilities = calibrated(logits, fit_temperature(logits, np.array([1, 0]), groups=2))
    assert probabilities.argmax(axis=1).tolist() == [0, 1]
