import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fibonet.auditing.sites import examine_sites
from fibonet.evaluation.scoring import Item, ScoredSet, score
from fibonet.evaluation.tumours import MaskCheck
from fibonet.runs.predictions import Predictions


def test_each_site_is_scored_on_its_own_rows():
    sites, targets = ["A"] * 12 + ["B"] + [""] * 3, np.arange(16) % 3 > 0
    chances = np.random.default_rng(0).random(16).astype(np.float32)
    items = [Item(row, row, str(row), f"p{row}", site=site) for row, site in enumerate(sites)]
    labels = np.where(targets, "y", "x").tolist()
    predictions = Predictions([""] * 16, labels, ["x", "y"], np.column_stack([1 - chances, chances]))
    checks = [MaskCheck(dice=row / 10) if row < 3 else MaskCheck() for row in range(16)]
    found = score(ScoredSet(items, predictions, {}, mask_checks=checks))["sites"]

    assert list(found) == ["A", "B"]
    low, high = found["A"].pop("interval")
    accuracy = np.mean((chances > 0.5)[:12] == targets[:12])
    assert low < accuracy < high
    assert found["A"] == pytest.approx(
        {
            "images": 12,
            "patients": 12,
            "accuracy": accuracy,
            "balanced_accuracy": balanced_accuracy_score(targets[:12], chances[:12] > 0.5),
            "auc_macro": roc_auc_score(targets[:12], chances[:12]),
            "patient_accuracy": accuracy,
            "dice": 0.1,
        }
    )
    assert [found["B"][key] for key in ("images", "interval", "auc_macro", "dice")] == [1, None, None, None]
    assert "sites" not in score(ScoredSet([item._replace(site="") for item in items], predictions, {}))


def test_the_site_as_a_shortcut_is_scored_on_other_patients():
    groups = np.repeat(np.arange(30), 2).tolist()
    labels = ["x" if group < 20 else "y" for group in groups]
    telling = examine_sites(labels, groups, ["AB"[group // 20] for group in groups])
    assert telling["classes"] == {"A": {"x": 40}, "B": {"y": 20}}
    assert telling["shortcut"]["site"] == {"accuracy": 1, "balanced_accuracy": 1}
    # A site of one patient is never in training when that patient is tested.
    scores = examine_sites(labels, groups, list(map(str, groups)))["shortcut"]
    assert scores["site"] == scores["largest_class"]
    assert scores["site"] == pytest.approx({"accuracy": 2 / 3, "balanced_accuracy": 0.5})
