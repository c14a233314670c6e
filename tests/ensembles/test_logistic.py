import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from fibonet.ensembles import logistic
from fibonet.ensembles.logistic import TunedLogistic
from fibonet.ensembles.storing import load_model, save_model


def skewed(rows, seed=0):
    """Features, grades and their true chances, whose log odds are linear in a feature's logarithm."""
    generator = np.random.RandomState(seed)
    features = generator.lognormal(0, 1.5, (rows, 3))
    chances = expit(1.5 * np.log(features[:, 0]) + 2)
    return features, (generator.rand(rows) < chances).astype(int), chances


def compressed(features, knee):
    return scale(np.arcsinh(features / (knee * features.mean(axis=0))))


def plain(penalty):
    return LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_fit_is_scikit_learns(classes):
    features, targets, _ = skewed(200)
    targets += (classes == 3) & (targets == 1) & (features[:, 1] > 1)
    model = TunedLogistic(random_state=0).fit(features, targets)
    seen = compressed(features, model.knee_)
    expected = plain(model.penalty_).fit(seen, targets).predict_proba(seen)
    np.testing.assert_allclose(model.predict_proba(features), expected, atol=1e-4)


def test_the_choice_has_the_least_held_out_loss(monkeypatch):
    monkeypatch.setattr(logistic, "KNEES", (10.0, 0.1))
    monkeypatch.setattr(logistic, "PENALTIES", (30.0, 2.0, 0.01))
    features, targets, _ = skewed(60)
    folds = PredefinedSplit(logistic._deal(targets, np.random.RandomState(0)))

    def loss(choice):
        model, seen = plain(choice[1]), compressed(features, choice[0])
        return log_loss(targets, cross_val_predict(model, seen, targets, cv=folds, method="predict_proba"))

    model = TunedLogistic(random_state=0).fit(features, targets)
    choices = [(knee, penalty) for knee in logistic.KNEES for penalty in logistic.PENALTIES]
    assert (model.knee_, model.penalty_) == min(choices, key=loss)


def test_the_probabilities_are_near_the_true_chances():
    features, targets, _ = skewed(1500)
    others, _, chances = skewed(500, seed=1)
    model = TunedLogistic(random_state=0).fit(features, targets)
    assert np.abs(model.predict_proba(others)[:, 1] - chances).mean() < 0.03


def test_balancing_divides_the_odds_by_those_of_the_classes():
    features, targets, _ = skewed(100)
    usual, balanced = (
        TunedLogistic(choice, 0).fit(features, targets).decision_function(features)
        for choice in (False, True)
    )
    np.testing.assert_allclose(usual - balanced, np.log(targets.sum() / (1 - targets).sum()))


def test_a_lone_case_and_a_constant_feature_survive_storing(tmp_path):
    features = np.array([[0, 1e20], [0, 5], [0, 6], [0, 0]])
    model = TunedLogistic(random_state=0).fit(features, ["LGG", "HGG", "HGG", "HGG"])
    save_model(tmp_path, {}, model)
    loaded = load_model(tmp_path)
    np.testing.assert_array_equal(
        loaded.predict_proba(features + np.array([7, 0])), model.predict_proba(features)
    )
    assert loaded.predict(features[1:]).tolist() == ["HGG"] * 3
