"""`stored/` holds votes of many classifiers on generated features, with the libraries' own answers.

Those of format 1 are from fibonet 0.3.0 and scikit-learn 1.9.1, zipped again with compression.
Never regenerate any of them.
"""

import builtins
import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import sklearn
import xgboost
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import all_estimators

from fibonet.ensembles import formulas as trees
from fibonet.ensembles.base import logits_of
from fibonet.ensembles.classifiers import KINDS, find_kind
from fibonet.ensembles.conversion import as_formula
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.rebuilt import Refitted, durable
from fibonet.ensembles.storing import load_model, save_model
from fibonet.ensembles.svd import EnergySVD
from fibonet.ensembles.treatments import treat
from fibonet.ensembles.tuning import Grid
from fibonet.ensembles.voting import FittedVote
from fibonet.errors import FibonetError

STORED = Path(__file__).parent / "stored"
SMALL = {"n_estimators": 5, "max_iter": 10, "hidden_nodes": 20, "radius": 20.0, "min_categories": 20}
# Those that wrap another classifier cannot be named in a config.
NAMES = [*KINDS] + [
    name
    for name, kind in all_estimators("classifier")
    if not {"estimator", "estimators"} & set(kind._get_param_names())
]
VARIANTS = [
    ("AdaBoostClassifier", {}),
    ("AdaBoostClassifier", {"learning_rate": 10}),
    ("BaggingClassifier", {"max_features": 0.5}),
    ("CalibratedClassifierCV", {}),
    ("CalibratedClassifierCV", {"method": "isotonic"}),
    ("DummyClassifier", {"strategy": "most_frequent"}),
    ("GradientBoostingClassifier", {"init": "zero"}),
    ("NearestCentroid", {"metric": "manhattan"}),
    ("SVC", {"decision_function_shape": "ovo"}),
    ("knn", {"metric": "chebyshev", "weights": "distance"}),
    ("mlp", {"activation": "tanh", "hidden_layer_sizes": [4, 3]}),
    ("random_forest", {"min_samples_split": 1000}),
    ("svm_rbf", {"class_weight": {0: 2}}),
    ("xgboost", {"missing": 0.0}),
]


def data(classes=3):
    features, targets = make_classification(
        120, 6, n_informative=6, n_redundant=0, n_classes=classes, random_state=0
    )
    features = np.abs(features + 1).astype(np.float32)
    return features[:80], targets[:80], features[80:]


def store(folder, name, settings, classes=3):
    """The library's classifier, and what was stored of it."""
    features, targets, _ = data(classes)
    kind = find_kind(name)
    small = {key: value for key, value in SMALL.items() if key in kind.create().get_params()}
    classifier = kind.model(small | settings, 0).fit(features, targets)
    vote = FittedVote(None, {name: durable(name, classifier, features, targets)}, [1.0], "soft")
    save_model(folder, {}, vote)
    return classifier, vote


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_released_formats_give_the_answers_that_they_gave(folder):
    model, answers = load_model(folder), dict(np.load(folder / "answers.npz"))
    features, vote = answers.pop("features"), answers.pop("vote")
    logits = model.voter_logits(features)
    assert logits.keys() == answers.keys()
    for name, expected in answers.items():
        np.testing.assert_allclose(logits[name], expected, rtol=1e-4, atol=1e-4, err_msg=name)
    np.testing.assert_allclose(softmax(model.logits(features), axis=1), vote, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "settings"), [(name, {}) for name in NAMES] + VARIANTS, ids=str)
def test_a_stored_classifier_gives_its_librarys_answers(name, settings, classes, tmp_path):
    classifier, vote = store(tmp_path, name, settings, classes)
    others, loaded = data(classes)[2], load_model(tmp_path)
    expected = logits_of(classifier, others)
    answered = np.isfinite(expected).all(axis=1)
    np.testing.assert_allclose(
        loaded.voter_logits(others)[name][answered], expected[answered], rtol=1e-4, atol=1e-4
    )
    np.testing.assert_array_equal(loaded.logits(others), vote.logits(others))
    assert isinstance(loaded.voters[name], Refitted) == hasattr(classifier, "effective_metric_")
    with ZipFile(tmp_path / "classifier.zip") as archive:
        index = archive.read("classifier.json").decode()
    assert "fibonet" not in index and "sklearn" not in index


def test_a_classifier_without_a_formula_is_fitted_again(tmp_path):
    classifier, vote = store(tmp_path, "CalibratedClassifierCV", {"method": "temperature"})
    assert isinstance(vote.voters["CalibratedClassifierCV"], Refitted)
    others = data()[2]
    np.testing.assert_allclose(np.exp(load_model(tmp_path).logits(others)), classifier.predict_proba(others))


def test_a_formula_that_gives_other_answers_is_not_used(tmp_path, monkeypatch):
    predict = RandomForestClassifier.predict_proba
    monkeypatch.setattr(RandomForestClassifier, "predict_proba", lambda *given: predict(*given) ** 2)
    assert isinstance(store(tmp_path, "random_forest", {})[1].voters["random_forest"], Refitted)


def test_trees_that_descend_in_several_blocks(monkeypatch):
    monkeypatch.setattr(trees, "_PAIRS_AT_ONCE", 130)
    features, targets, others = data()
    forest = RandomForestClassifier(10, random_state=0).fit(features, targets)
    np.testing.assert_allclose(np.exp(as_formula(forest)(others)), forest.predict_proba(others), atol=2e-6)


def test_treatments_keep_their_answers():
    features, targets, others = data()
    pca, maps = treat("pca", features, targets, 0)[0], others.astype(np.uint8)
    np.testing.assert_allclose(as_formula(pca)(others), pca.transform(others), atol=1e-6)
    svd = EnergySVD().fit(maps)
    np.testing.assert_allclose(as_formula(svd)(maps), svd.transform(maps), atol=1e-5)


def test_a_grader_keeps_its_classes_and_an_infinite_exponent(tmp_path):
    features, targets, others = data(2)
    grades = np.array(["HGG", "LGG"], object)[targets]
    grader = ELAPMC(5, exponent=-np.inf, random_state=0).fit(features, grades)
    save_model(tmp_path, {}, grader)
    loaded = load_model(tmp_path)
    assert loaded.classes_.tolist() == ["HGG", "LGG"]
    np.testing.assert_array_equal(loaded.predict_proba(others), grader.predict_proba(others))


@pytest.mark.parametrize("later", [lambda _, rows: np.full((len(rows), 3), 1 / 3), lambda *_: {}["gone"]])
@pytest.mark.parametrize(
    ("name", "library", "kind"),
    [("knn", sklearn, KNeighborsClassifier), ("xgboost", xgboost, xgboost.XGBClassifier)],
)
def test_a_release_that_answers_otherwise_is_named(name, library, kind, later, tmp_path, monkeypatch):
    store(tmp_path, name, {})
    written_with = library.__version__
    monkeypatch.setattr(library, "__version__", "99.0")
    load_model(tmp_path)
    monkeypatch.setattr(kind, "predict_proba", later)
    with pytest.raises(FibonetError, match=rf"written with \S+ {written_with}, .* same answers .* 99\.0"):
        load_model(tmp_path)


def test_a_setting_that_the_library_has_dropped_is_left_out(tmp_path):
    _, vote = store(tmp_path, "knn", {})
    vote.voters["knn"].settings["dropped"] = 1
    save_model(tmp_path, {}, vote)
    np.testing.assert_array_equal(load_model(tmp_path).logits(data()[2]), vote.logits(data()[2]))


@pytest.mark.parametrize(
    ("name", "axes", "message"),
    [
        ("knn", {"metric": lambda first, second: abs(first - second).sum()}, "plain values"),
        ("DummyClassifier", {"strategy": "stratified", "random_state": None}, "Give it a random_state"),
        ("CalibratedClassifierCV", {"estimator": DummyClassifier()}, "type DummyClassifier"),
    ],
)
def test_what_cannot_be_stored_is_refused_before_the_search(name, axes, message):
    with pytest.raises(FibonetError, match=message):
        Grid(name, axes, None, 0)


@pytest.mark.parametrize("damage", ["missing", "cut", "flipped"])
@pytest.mark.parametrize("version", [1, 2])
def test_damage_is_detected(version, damage, tmp_path):
    folder = shutil.copytree(STORED / f"format-{version}-two-classes", tmp_path / "model")
    (file,) = folder.glob("classifier.*")
    content = bytearray(file.read_bytes())
    with ZipFile(file) as archive:
        first, second, *_ = archive.infolist()
    file.unlink()
    if damage == "cut":
        file.write_bytes(content[:-100])
    if damage == "flipped":
        content[second.header_offset - first.compress_size // 2] ^= 1
        file.write_bytes(content)
    with pytest.raises(FibonetError, match=f"{file.name} is missing or damaged"):
        load_model(folder)


def test_an_old_file_with_a_foreign_class_is_refused(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 1, "version": "0.3.0"}))
    state = {"__class__": "dict", "__loader__": "DictNode", "content": {}}
    schema = {"__class__": "Model", "__module__": "foreign", "__loader__": "ObjectNode", "content": state}
    with ZipFile(tmp_path / "classifier.skops", "w") as archive:
        archive.writestr("schema.json", json.dumps(schema))
    with pytest.raises(FibonetError, match=r"does not open\. Use fibonet 0\.3\.0"):
        load_model(tmp_path)


def test_features_that_are_not_finite_get_no_answer(tmp_path):
    with pytest.raises(FibonetError, match="not finite"):
        store(tmp_path, "random_forest", {})[1].logits(np.full((1, 6), np.nan))


def test_a_scan_with_no_neighbour_in_the_radius_is_explained(tmp_path):
    name, far = "RadiusNeighborsClassifier", np.full((1, 6), 1000.0)
    store(tmp_path, name, {})
    with pytest.raises(FibonetError, match=r"no training scan within the radius.*outlier_label"):
        load_model(tmp_path).logits(far)
    store(tmp_path, name, {"outlier_label": "most_frequent"})
    assert np.isfinite(load_model(tmp_path).logits(far)).all()


def test_a_mac_without_libomp_is_told_how_to_install_it(monkeypatch):
    real_import = builtins.__import__

    def without_libomp(name, *arguments, **options):
        if name == "xgboost":
            raise xgboost.core.XGBoostError("XGBoost Library (libxgboost.dylib) could not be loaded.")
        return real_import(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", without_libomp)
    monkeypatch.setattr("sys.platform", "darwin")
    message = r"^XGBoost needs .*`brew install libomp`\.$"
    with pytest.raises(FibonetError, match=message):
        Grid("xgboost", None, None, 0)
    for version in (1, 2):
        with pytest.raises(FibonetError, match=message):
            load_model(STORED / f"format-{version}-two-classes")
