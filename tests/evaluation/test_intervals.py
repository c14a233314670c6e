import numpy as np
import pytest
from scipy import stats

from fibonet.evaluation.metrics import accuracy_interval, metric_intervals, sign_flip_p
from fibonet.runs.predictions import Predictions


def test_independent_images_give_the_binomial_interval():
    exact = stats.binomtest(320, 400).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(400) < 320, np.arange(400)) == pytest.approx(list(exact), abs=0.008)


def test_copies_of_an_image_do_not_narrow_any_interval():
    generator = np.random.default_rng(0)
    labels, probabilities = generator.choice(list("abc"), 60), generator.dirichlet(np.ones(3), 60)

    def intervals(copies):
        names = labels.repeat(copies).tolist()
        predictions = Predictions(names, names, list("abc"), probabilities.repeat(copies, axis=0))
        return list(metric_intervals(predictions, np.arange(60).repeat(copies))["intervals"].values())

    np.testing.assert_allclose(intervals(20), intervals(1))


def test_intervals_cover_the_truth_when_groups_share_their_luck():
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(100):
        groups = np.repeat(np.arange(50), generator.integers(1, 20, 50))
        low, high = accuracy_interval(
            generator.random(len(groups)) < generator.beta(1.4, 0.6, 50)[groups], groups
        )
        covered.append(low <= 0.7 <= high)
    assert 0.88 <= np.mean(covered) < 1


def test_a_perfect_score_on_few_groups_is_not_certain():
    exact = stats.binomtest(6, 6).proportion_ci()
    assert accuracy_interval(np.ones(60, bool), np.arange(60) // 10) == pytest.approx(list(exact))
    assert accuracy_interval(np.ones(60, bool), np.zeros(60)) is None


def test_the_paired_test_is_mcnemars_on_single_images_and_counts_groups():
    differences = np.array([1] * 14 + [-1] * 5 + [0] * 30)
    exact = stats.binomtest(14, 19).pvalue
    assert sign_flip_p(differences, np.arange(49)) == pytest.approx(exact, abs=0.005)
    assert sign_flip_p(differences.repeat(10), np.arange(49).repeat(10)) == pytest.approx(exact, abs=0.005)
    assert sign_flip_p(np.zeros(9), np.arange(9)) == 1
