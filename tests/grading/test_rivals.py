"""fibonet's own rivals against scikit-learn's, which are slower."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from fibonet.ensembles.logistic import TunedLogistic
from fibonet.grading import boosted_trees, contest
from fibonet.grading.bagging import Forest, SubspaceDiscriminant, SubspaceNeighbour
from fibonet.grading.boosted_trees import adaboost, rusboost
from fibonet.grading.rivals import KernelNB
from fibonet.grading.trees import SortedTable

SUBSPACES = {"n_estimators": 11, "max_features": 3, "bootstrap": False, "random_state": 4}


def data(classes, rows=200):
    """With a feature that is often 0 and one that always is, as in BraTS."""
    features, targets = make_classification(
        rows, 6, n_informative=4, n_classes=classes, flip_y=0.2, random_state=0
    )
    features[:, 0], features[:, 1] = features[:, 0].clip(min=0), 0
    return features, targets


@pytest.fixture
def short_boosting(monkeypatch):
    monkeypatch.setattr(boosted_trees, "ROUNDS", 12)
    monkeypatch.setattr(boosted_trees, "SPLITS", 2)
    monkeypatch.setattr(boosted_trees, "LEARNING_RATE", 0.5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Forest(11, 4), RandomForestClassifier(11, max_leaf_nodes=351, random_state=4)),
        (SubspaceDiscriminant(11, 4), BaggingClassifier(LinearDiscriminantAnalysis("lsqr"), **SUBSPACES)),
        (SubspaceNeighbour(11, 4), BaggingClassifier(KNeighborsClassifier(1), **SUBSPACES)),
    ],
    ids=["forest", "discriminant", "neighbour"],
)
def test_bagging_is_scikit_learns(ours, theirs, classes):
    features, targets = data(classes)
    for model in (ours, theirs):
        model.fit(features[:120], targets[:120])
    np.testing.assert_allclose(ours._scores(features[120:]) / 11, theirs.predict_proba(features[120:]))


def test_kernel_bayes_multiplies_kernel_densities():
    features, targets = data(3)
    model = KernelNB().fit(features[:120], targets[:120])
    expected = [
        norm.pdf(features[120:, None], samples, widths).mean(axis=1).prod(axis=1) * len(samples)
        for samples, widths in zip(model.samples_, model.bandwidths_, strict=True)
    ]
    np.testing.assert_allclose(
        np.diff(model.decision_function(features[120:])), np.diff(np.log(expected).T), atol=1e-8
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("splits", "columns"), [(1, slice(None)), (6, slice(None)), (20, slice(0, 1))])
def test_each_tree_is_scikit_learns(classes, splits, columns):
    """Many splits are of one feature, as in a small leaf several features split equally well."""
    (features, targets), generator = data(classes), np.random.RandomState(0)
    features, weights = features[:, columns], generator.rand(4, 200) * (generator.rand(4, 200) < 0.8)
    shares = SortedTable(features, targets).leaf_shares(weights, splits, generator)
    for number, row in enumerate(weights):
        tree = DecisionTreeClassifier(max_leaf_nodes=splits + 1, random_state=0).fit(features, targets, row)
        np.testing.assert_allclose(shares[:, number].T, tree.predict_proba(features), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_adaboost_is_scikit_learns(classes, short_boosting):
    features, targets = data(classes)
    in_training = np.arange(200) % 3 != np.arange(3)[:, None]
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_leaf_nodes=3), n_estimators=12, learning_rate=0.5)
    for rows, guesses in zip(
        in_training, adaboost(SortedTable(features, targets), in_training, 0), strict=True
    ):
        theirs.set_params(random_state=0).fit(features[rows], targets[rows])
        np.testing.assert_array_equal(guesses, theirs.predict(features))


def test_rusboost_is_adaboost_with_certain_trees_on_two_equal_classes(short_boosting):
    class CertainTrees(SortedTable):
        def leaf_shares(self, *arguments):
            return np.eye(2)[:, super().leaf_shares(*arguments).argmax(axis=0)]

    features, targets = data(2)
    in_training = np.zeros((1, 200), bool)
    in_training[0, np.concatenate([np.flatnonzero(targets == number)[:80] for number in (0, 1)])] = True
    ours, expected = (
        boost(CertainTrees(features, targets), in_training, 0) for boost in (rusboost, adaboost)
    )
    np.testing.assert_array_equal(ours[in_training], expected[in_training])


def test_each_round_of_rusboost_draws_the_smallest_class_size_from_every_class(short_boosting):
    class Watched(SortedTable):
        def leaf_shares(self, weights, *arguments):
            drawn.append(np.flatnonzero(weights[0]))
            return super().leaf_shares(weights, *arguments)

    drawn, targets = [], np.repeat([0, 1, 2], [140, 40, 20])
    rusboost(Watched(data(3)[0], targets), np.arange(200)[None] % 2 == 0, 0)
    assert {tuple(np.bincount(targets[rows])) for rows in drawn} == {(10, 10, 10)}
    assert len(set(map(tuple, drawn))) == 12


@pytest.mark.parametrize("boost", [adaboost, rusboost])
@pytest.mark.parametrize(("values", "expected"), [([0, 0, 1, 1], [0, 0, 1, 1]), ([3, 3, 3, 3], [0, 0, 0, 0])])
def test_boosting_a_table_that_is_trivial_or_hopeless(boost, values, expected, short_boosting):
    table = SortedTable(np.array(values)[:, None], np.array([0, 0, 1, 1]))
    assert boost(table, np.ones((1, 4), bool), 0).tolist() == [expected]


def test_no_answer_depends_on_the_test_grades_or_on_another_fold(short_boosting):
    features, targets = data(2, rows=60)
    folds = contest.draw_folds(targets.astype(str).tolist(), range(60), 2, 1, 0)
    graders, changed = {"grader": TunedLogistic(random_state=0)}, targets.copy()
    changed[folds[1, 2].test] ^= 1
    together = contest.contest(graders, features, targets, folds, 0)
    alone = contest.contest(graders, features, changed, {(1, 2): folds[1, 2]}, 0)
    assert len(alone) == 23
    for name, answers in alone.items():
        np.testing.assert_array_equal(answers[1, 2], together[name][1, 2], name)
