import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

from fibonet.config.ensemble import EnsembleConfig
from fibonet.ensembles import search
from fibonet.ensembles.base import logits_of
from fibonet.ensembles.choice import grids_for
from fibonet.ensembles.classifiers import Problem
from fibonet.ensembles.search import Search, SearchSettings, family_of, top_extractors
from fibonet.ensembles.treatments import treat
from fibonet.ensembles.tuning import Grid, Validation
from fibonet.errors import FibonetError

FEATURES, TARGETS = make_classification(160, 12, n_informative=8, n_classes=3, random_state=0)
FEATURES = FEATURES.astype(np.float32)
PARTS = {name: (FEATURES[:100, n::3], FEATURES[100:, n::3]) for n, name in enumerate("abc")}


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        (
            "svm_rbf",
            {"C": [0.1, 10, 1000, 10000], "gamma": [0.01, "scale"], "class_weight": [None, "balanced"]},
        ),
        ("svm_sigmoid", {"C": [1, 10], "coef0": [0, 0.5]}),
        ("svm_linear", {"C": [1, 0.01]}),
        ("random_forest", {"n_estimators": {"from": 1, "to": 6}, "max_depth": [2, None]}),
        ("adaboost", {"n_estimators": [3, 12], "learning_rate": [0.1, 10]}),
        ("xgboost", {"n_estimators": [2, 6], "subsample": [0.5, 1]}),
        ("knn", {"n_neighbors": [1, 2, 7], "weights": ["uniform", "distance"], "p": [1, 2]}),
        ("elm", {"hidden_nodes": [30, 1100, 2000]}),
    ],
)
def test_shared_work_gives_the_answers_of_a_fit_each(name, axes):
    grid, joined = (
        Grid(name, axes, None, 0),
        Problem.joining([Problem(a, TARGETS[:100], b) for a, b in PARTS.values()]),
    )
    batches = grid.batches(100, 3)
    assert sum(map(len, batches)) == np.prod(
        [6 if isinstance(values, dict) else len(values) for values in axes.values()]
    )
    for batch in batches:
        for settings, logits in zip(
            batch, grid.kind.score(joined, list(map(grid.model, batch))), strict=True
        ):
            plain = grid.model(settings).fit(joined.train, joined.targets)
            np.testing.assert_array_equal(logits.argmax(axis=1), plain.predict(joined.val))
            np.testing.assert_allclose(logits, logits_of(plain, joined.val), atol=0.01)


def test_a_budget_samples_the_fits_and_keeps_what_is_free():
    axes = {
        "n_estimators": [1, 2, 3],
        "max_depth": [1, 2, 3, 4],
        "criterion": ["gini", "entropy"],
        "n_jobs": [1, 2],
    }
    assert [len(batch) for batch in Grid("random_forest", axes, 5, 0).batches(100, 3)] == [3] * 5
    assert Grid("gaussian_nb", {"priors": [None, [0.3, 0.7]]}, None, 0).batches(100, 3) == [
        [{"priors": None}]
    ]


@pytest.mark.parametrize(
    ("name", "axes", "message"),
    [
        ("svm", None, "unknown. Choose from"),
        ("os.system", None, "unknown"),
        ("xgboost", {"depth": 3}, "no setting depth"),
        ("random_forest", {"max_features": ["sqrt", "auto"]}, "max_features"),
        ("sklearn.ensemble.VotingClassifier", None, "Correct the classifier"),
    ],
)
def test_wrong_classifiers_are_refused_at_once(name, axes, message):
    with pytest.raises(FibonetError, match=message):
        Grid(name, axes, None, 0)


def searched(**settings):
    grids = [Grid(name, None, None, 0) for name in ("svm_rbf", "knn", "LogisticRegression", "el_apmc")]
    finished = Search(
        PARTS.get,
        dict(zip("abc", "xyz", strict=True)),
        TARGETS[:100],
        Validation(TARGETS[100:], 60),
        grids,
        SearchSettings(**settings),
        0,
    )
    return finished, finished.run()


def test_the_whole_search():
    finished, winner = searched(treatments=["none", "pca", "smote", "all"], vote_on=2)
    votes = [candidate for candidate in finished.candidates if len(candidate.members) > 1]
    assert (len(finished.candidates) - len(votes), len(votes)) == (4 * (3 + 4 * 4 + 2), 2 * 4 * 2)
    assert winner.accuracy == max(candidate.accuracy for candidate in finished.candidates)
    for candidate in (winner, votes[-1]):
        train, val = (np.hstack([PARTS[name][part] for name in candidate.extractors]) for part in (0, 1))
        model = candidate.fit(*treat(candidate.treatment, train, TARGETS[:100], 0))
        assert (model.logits(val).argmax(axis=1) == TARGETS[100:]).mean() == candidate.accuracy


def test_a_joblib_back_end_takes_the_work(monkeypatch):
    class Counting(joblib.parallel.ThreadingBackend):
        tasks = 0

        def submit(self, *arguments, **options):
            Counting.tasks += 1
            return super().submit(*arguments, **options)

    with joblib.parallel_config(Counting(), n_jobs=2):
        searched(top=1)
    assert Counting.tasks >= 3 * 4


def test_too_many_rows_are_sampled_by_class(monkeypatch):
    monkeypatch.setattr(search, "MOST_KERNEL_ROWS", 30)
    finished, _ = searched(top=1)
    assert np.abs(np.bincount(finished._targets) - 0.3 * np.bincount(TARGETS[:100])).max() <= 1
    assert "30 training rows" in finished.notes[0]


def test_smote_copes_with_tiny_classes():
    targets = np.repeat([0, 1, 2, 3], [20, 1, 2, 7])
    transformer, features, balanced = treat("all", FEATURES[:30], targets, 0)
    assert np.bincount(balanced).tolist() == [20] * 4
    np.testing.assert_allclose(features[:30], transformer.transform(FEATURES[:30]))
    assert features.shape[1] == 6


def test_smote_draws_between_a_row_and_one_of_its_five_nearest_in_the_class():
    rows, targets = FEATURES[:100], np.repeat([0, 1], [80, 20])
    _, features, balanced = treat("smote", rows, targets, 0)
    assert (features.dtype, balanced[100:].tolist()) == (np.float32, [1] * 60)
    apart, reach = cdist(rows[80:], rows[80:]), cdist(features[100:], rows[80:])
    ranks = apart.argsort(axis=1).argsort(axis=1)
    # A point lies between two others where the way through it is no detour.
    detours = (reach[:, :, None] + reach[:, None] - apart)[:, (ranks >= 1) & (ranks <= 5)]
    assert detours.min(axis=1).max() < 1e-5
    assert reach.min() > 0
    np.testing.assert_array_equal(features, treat("smote", rows, targets, 0)[1])


@pytest.mark.parametrize(("name", "count"), [("deep_features", 13), ("double", 25), ("double_defaults", 25)])
def test_the_papers_configs(repository, name, count):
    from fibonet.models.zoo import find_model

    config = EnsembleConfig([f"--config={repository}/configs/ensemble/{name}.yaml"])
    assert len({find_model(spec.name).name for spec in config.extractors}) == count
    assert len(grids_for(config.values.method, config.classifiers, config.search.budget, 0)) == 9


def test_vits_of_another_size_or_patch_can_be_families():
    names = [
        "vit_base_patch16_224.x",
        "vit_base_patch16_384",
        "vit_small_patch16_224",
        "densenet121",
        "densenet169",
    ]
    assert [len({family_of(name, rule) for name in names}) for rule in ("architecture", "variant")] == [2, 3]


@pytest.mark.parametrize("table", ["4", "5", "6"])
def test_the_top_three_are_the_first_papers(repository, table):
    lines = (repository / "tests/ensembles/kang_tables.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line.startswith(table)]
    accuracies = {name: list(map(float, cells[:9])) for _, name, *cells in rows}
    families = {name: family_of(name, "architecture") for name in accuracies}
    assert len(accuracies) == 13
    assert set(top_extractors(accuracies, families, 3)) == {row[1] for row in rows if row[-1] == "*"}
