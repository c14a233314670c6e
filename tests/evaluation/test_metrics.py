import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from torchmetrics.functional.classification import multiclass_calibration_error

from fibonet.evaluation.metrics import compute_metrics, weighted_metrics
from fibonet.runs.predictions import Predictions


def score(targets, probabilities):
    classes = [f"c{number}" for number in range(probabilities.shape[1])]
    labels = [classes[target] for target in targets]
    return compute_metrics(Predictions(labels, labels, classes, probabilities.astype(np.float32)))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(seed=st.integers(0, 999), present=st.integers(2, 6), absent=st.integers(0, 2))
def test_against_scikit_learn(seed, present, absent):
    generator = np.random.default_rng(seed)
    targets = np.r_[np.arange(present), generator.integers(present, size=30)]
    # Rounded, so that the AUC meets ties.
    probabilities = generator.dirichlet(np.ones(present + absent), len(targets)).round(2)
    guesses, labels = probabilities.argmax(axis=1), list(range(present))
    ours = score(targets, probabilities)

    precision, recall, f1, support = sk.precision_recall_fscore_support(
        targets, guesses, labels=labels, zero_division=0
    )
    expected = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "specificity": [sk.recall_score(targets != c, guesses != c) for c in labels],
        "auc": [sk.roc_auc_score(targets == c, probabilities[:, c]) for c in labels],
    }
    for name, values in expected.items():
        assert [row[name] for row in ours["per_class"].values()] == pytest.approx(
            [*values, *[None] * absent], abs=1e-6
        )
        assert ours[f"{name}_macro"] == pytest.approx(np.mean(values), abs=1e-6)
        assert ours[f"{name}_weighted"] == pytest.approx(np.average(values, weights=support), abs=1e-6)
    assert ours["accuracy"] == sk.accuracy_score(targets, guesses)
    assert ours["balanced_accuracy"] == pytest.approx(sk.balanced_accuracy_score(targets, guesses), abs=1e-6)
    assert (
        ours["confusion_matrix"]
        == sk.confusion_matrix(targets, guesses, labels=range(present + absent)).tolist()
    )


def test_one_class_has_no_auc_or_specificity():
    ours = score([0, 0], np.array([[0.9, 0.1], [0.2, 0.8]]))
    assert (ours["accuracy"], ours["auc_macro"], ours["specificity_macro"]) == (0.5, None, None)


@given(st.integers(0, 999))
def test_weights_equal_repeated_rows(seed):
    generator = np.random.default_rng(seed)
    targets, counts = generator.integers(4, size=25), generator.integers(3, size=25)
    probabilities = generator.dirichlet(np.ones(4), 25).round(1).astype(np.float32)
    weighted, _ = weighted_metrics(targets, probabilities, counts[:, None].astype(float))
    repeated = score(targets.repeat(counts), probabilities.repeat(counts, axis=0))
    assert {name: values[0] for name, values in weighted.items()} == pytest.approx(
        {name: repeated[name] for name in weighted}
    )


def test_brier_score_and_calibration_error():
    generator = np.random.default_rng(0)
    targets, probabilities = generator.integers(3, size=300), generator.dirichlet(np.ones(3), 300)
    ours = score(targets, probabilities)
    assert ours["brier"] == pytest.approx(sk.brier_score_loss(targets, probabilities))
    error = multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(targets), 3, n_bins=15)
    assert ours["calibration_error"] == pytest.approx(float(error), abs=1e-6)
