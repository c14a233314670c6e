import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from fibonet.ensembles import svm
from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.el_apmc import ELAPMC, SCALES, _best_threshold, _discriminants, fused
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.logistic import TunedLogistic
from fibonet.ensembles.svd import EnergySVD
from fibonet.ensembles.svm import KernelSVM
from fibonet.ensembles.voting import Vote
from fibonet.features.regions import TsallisRegions
from fibonet.grading.rivals import KernelNB


def data(classes, rows=150):
    features, targets = make_classification(
        2 * rows, 12, n_informative=8, n_classes=classes, random_state=classes
    )
    return features[:rows], targets[:rows], features[rows:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        KernelSVM(),
        ELM(200),
        StumpBoost(),
        ELAPMC(20),
        ELAPMC(20, mean="f_mean"),
        KernelNB(),
        TunedLogistic(),
        Vote([("svm", KernelSVM()), ("bayes", GaussianNB())]),
        EnergySVD(),
        TsallisRegions(),
    ],
    ids=str,
)
def test_scikit_learns_checks(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


@pytest.mark.parametrize("most_rows", [10, 1000])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"C": 10}, {"kernel": "sigmoid", "gamma": 0.01, "coef0": 0.1}]
)
def test_the_svm_is_libsvms(classes, options, most_rows, monkeypatch):
    monkeypatch.setattr(svm, "MOST_KERNEL_ROWS", most_rows)
    features, targets, others = data(classes)
    ours, theirs = (kind(tol=1e-6, **options).fit(features, targets) for kind in (KernelSVM, SVC))
    np.testing.assert_allclose(ours.decision_function(others), theirs.decision_function(others), atol=5e-3)


@pytest.mark.parametrize(("classes", "rate"), [(2, 1.0), (2, 0.1), (5, 1.0)])
def test_the_booster_is_scikit_learns(classes, rate):
    features, targets, others = data(classes)
    features = features.clip(min=-1)
    ours = StumpBoost(30, rate).fit(features, targets)
    theirs = AdaBoostClassifier(n_estimators=30, learning_rate=rate, random_state=0).fit(features, targets)
    np.testing.assert_allclose(ours.weights_, theirs.estimator_weights_)
    np.testing.assert_array_equal(ours.predict(others), theirs.predict(others))


@pytest.mark.parametrize("nodes", [40, 1200])
def test_the_elm_is_the_pseudo_inverse(nodes):
    features, targets, others = data(3)
    model = ELM(nodes, alpha=1e-12, random_state=0).fit(features, targets)
    expected = model._whole_layer(others) @ np.linalg.pinv(model._whole_layer(features)) @ np.eye(3)[targets]
    np.testing.assert_allclose(model.decision_function(others), expected, atol=1e-4)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_the_vote_is_scikit_learns(voting):
    features, targets, others = data(2)
    members = [("a", GaussianNB()), ("b", KNeighborsClassifier(3)), ("c", LinearDiscriminantAnalysis())]
    ours, theirs = (kind(members, voting=voting).fit(features, targets) for kind in (Vote, VotingClassifier))
    np.testing.assert_array_equal(ours.predict(others), theirs.predict(others))


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
def test_the_svd_keeps_the_fewest_vectors_that_hold_the_energy(shape):
    rows = np.random.RandomState(0).randint(1, 6, shape).astype(np.uint8)
    _, values, vectors = np.linalg.svd(rows.astype(float), full_matrices=False)
    count = int((np.cumsum(values**2) < 0.99 * np.sum(values**2)).sum()) + 1
    np.testing.assert_allclose(abs(EnergySVD().fit_transform(rows)), abs(rows @ vectors[:count].T), atol=0.02)


def members(seed):
    generator = np.random.RandomState(seed)
    return generator.dirichlet([1, 1, 1], (4, 6)), generator.rand(4, 6) + 0.1


@given(st.integers(0, 99), st.floats(-20, 20).filter(lambda exponent: abs(exponent) > 1e-3) | st.just(0.0))
def test_the_power_mean_is_scipys(seed, exponent):
    probabilities, weights = members(seed)
    expected = stats.pmean(probabilities, exponent, axis=1, weights=weights[:, :, None])
    np.testing.assert_allclose(
        np.exp(fused(np.log(probabilities), weights, "power", exponent)), expected, rtol=1e-8
    )


@given(st.floats(allow_nan=False), st.sampled_from(list(SCALES)))
def test_every_mean_lies_between_its_members(exponent, f):
    probabilities, weights = members(0)
    probabilities[0, 0] = 1e-300, 1e-300, 1
    mean = np.exp(fused(np.log(probabilities), weights, f, exponent))
    assert ((probabilities.min(axis=1) - 1e-9 <= mean) & (mean <= probabilities.max(axis=1) + 1e-9)).all()
    if abs(exponent) > 1e15:
        np.testing.assert_allclose(
            mean, (np.max if exponent > 0 else np.min)(probabilities, axis=1), atol=1e-9
        )


def test_a_member_is_a_linear_discriminant():
    features, targets, others = data(3)
    coefficients, intercepts = _discriminants(features[:, :4], targets)
    expected = LinearDiscriminantAnalysis().fit(features[:, :4], targets).predict(others[:, :4])
    assert ((others[:, :4] @ coefficients + intercepts).argmax(axis=1) == expected).mean() > 0.98


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 1)), min_size=1, max_size=12))
def test_the_threshold_has_the_fewest_errors(rows):
    leads, targets = np.array(rows).T
    errors, threshold = _best_threshold(np.stack([0.0 * leads, leads], axis=1), targets)
    assert (
        errors
        == ((leads > threshold) != targets).sum()
        == min(((leads > t) != targets).sum() for t in range(-6, 6))
    )


@pytest.mark.parametrize("options", [{}, {"mean": "f_mean"}, {"exponent": 0}, {"exponent": -np.inf}])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_el_apmc_on_real_tables_with_constant_features(load, options):
    features, targets = load(return_X_y=True)
    features = np.hstack([features, np.full((len(targets), 2), 0.1)])
    assert cross_val_score(ELAPMC(random_state=0, **options), features, targets, cv=3).mean() > 0.88
