import json
import platform
import shutil
from pathlib import Path

import pytest
import yaml

import fibonet
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.splitting.splits import save_split
from fibonet.evaluation.facts import gather_facts
from fibonet.evaluation.flow import scan_flow
from fibonet.evaluation.methods import methods_paragraph
from fibonet.readers.files import passed_over
from fibonet.runs.folder import RunFolder

STORED = Path(__file__).parents[1] / "stored"


def flow_of(rows, split, notes=()):
    """Each row is a scan's further fields, its group and its part."""
    scans = [Scan(f"{number}.png", "a", **fields) for number, (fields, _, _) in enumerate(rows)]
    run, manifest = RunFolder(Path("run")), Manifest(Path(), scans)
    save_split(run.split, manifest, [row[1] for row in rows], [row[2] for row in rows])
    return scan_flow(run, {"split": split, "notes": notes}, manifest)


def test_each_excluded_scan_has_one_reason():
    rows = [
        ({"patient": "p"}, 0, "train"),
        ({"patient": "p", "split": "excluded", "is_context": True}, 0, "excluded"),
        ({"patient": "q", "split": "excluded", "is_context": True}, 1, "excluded"),
        ({"patient": "q"}, 1, "test"),
        ({"patient": "q", "split": "train"}, 1, "excluded"),
        ({"split": "excluded"}, 2, "excluded"),
    ]
    flow = flow_of(rows, {"kind": "given"}, passed_over(["x.png", "y.png"], "without a label in a.csv"))
    assert (flow["found"], flow["used"]) == ({"scans": 6, "patients": 2}, {"scans": 2, "patients": 2})
    assert flow["excluded"] == {
        "context": {"scans": 2, "patients": 2},
        "held_out": {"scans": 1, "patients": 1},
        "marked": {"scans": 1, "patients": None},
    }
    assert flow["passed_over"] == {"file(s) without a label in a.csv": 2}


@pytest.mark.parametrize(("listed", "found", "outside"), [(5, 6, {"other_part": 2}), (0, 4, {})])
def test_a_test_on_other_data_gives_its_own_reasons(listed, found, outside):
    rows = [({}, 0, "test"), *[({}, 1, "excluded")] * listed]
    flow = flow_of(rows, {"kind": "other", "left_out": {"seen": 2, "related": 1, "unmapped": 0}})
    assert {why: n["scans"] for why, n in flow["excluded"].items()} == outside | {"seen": 2, "related": 1}
    assert flow["found"]["scans"] == found


def test_a_runs_facts_and_paragraph(trained, phantoms):
    metrics, paragraph = trained.metrics, methods_paragraph(trained.metrics)
    assert metrics["facts"]["software"]["Python"] == platform.python_version()
    assert str(phantoms.parent) not in json.dumps(metrics["facts"])
    for clause in (
        "held 80 images of 40 patients",
        "the test set had 16 images of 8 patients",
        "32 × 32 pixels",
        "for 8 epochs with a batch size of 16 (seed 0)",
        "had a locator",
        f"validation accuracy and Dice was kept (epoch {metrics['training']['epoch']})",
        "mirror image",
        "temperature scaling",
        metrics["test"]["patients"]["pooling"],
    ):
        assert clause in paragraph


@pytest.mark.parametrize(
    ("settings", "outcome", "said", "unsaid"),
    [
        ({"init": "/home/ann/first"}, {}, "weights of an earlier run (first)", "/home"),
        ({"teacher": "/home/ann/big"}, {}, "answers and features of a teacher model (big)", "/home"),
        ({"finder": "shipped"}, {"training.finder": True}, "pretrained finder", "earlier run"),
        ({"finder": "shipped"}, {"training.locator": False}, "Fibonacci-Net", "finder"),
        ({"best_by": "auc"}, {}, "validation macro AUC", "validation accuracy"),
        ({}, {"checkpoint": "last"}, "last epoch", "highest"),
        ({}, {"temperature": None, "flip_average": False}, "not calibrated", "mirror"),
        ({"data.augmentations": []}, {}, "No augmentation", "Affine"),
        ({"data.folds": 5, "data.fold": 2}, {}, "Fold 2 of a stratified 5-fold", "at random"),
        ({"data.fold": 2}, {"split.kind": "sites"}, "Fold 2 of a leave-one-site-out", "at random"),
        ({}, {"split.kind": "random"}, "not kept together", "No patient"),
        ({"model.loss": "focal"}, {}, "focal loss (exponent 2)", "loss was cross-entropy"),
        (
            {"optimizer": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.5}}},
            {},
            "rise to 0.5",
            "Muon",
        ),
        ({"lr_scheduler": {"class_path": "torch.optim.lr_scheduler.StepLR"}}, {}, "StepLR", "linearly"),
        (
            {"model.network": {"class_path": "fibonet.models.Backbone", "init_args": {"name": "vgg16"}}},
            {},
            "vgg16",
            "Fibonacci",
        ),
    ],
)
def test_the_paragraph_follows_the_settings(trained, settings, outcome, said, unsaid):
    config = yaml.safe_load((trained.folder / "config.yaml").read_text())
    metrics = json.loads((trained.folder / "metrics.json").read_text())
    del metrics["facts"]
    for whole, changes in ((config, settings), (metrics, outcome)):
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            (whole[section] if section else whole)[name] = value
    run = RunFolder(Path("run"))
    run.write_config(yaml.safe_dump(config))
    shutil.copy(trained.folder / "split.csv", run.split)
    paragraph = methods_paragraph(metrics | {"facts": gather_facts(run, metrics, None)})
    assert said in paragraph and unsaid not in paragraph


def test_a_series_counts_each_scan_once(phantoms):
    data = {"root": phantoms, "folds": 2, "repeats": 2, "image_size": 32}
    metrics = fibonet.ensemble(method="sso_svd", data=data, search={"jobs": 1}, refit=False).metrics
    assert metrics["facts"]["data"]["flow"]["parts"] == {"test": {"scans": 80, "patients": 40}}
    paragraph = methods_paragraph(metrics)
    assert "2-fold cross-validation was run 2 times (seeds 0 to 1)" in paragraph
    assert "160 held-out test predictions of 80 images" in paragraph
    assert "Tsallis" in paragraph and "fitted again" not in paragraph


def test_nothing_is_claimed_of_how_an_earlier_release_trained():
    old = STORED / "format-3"
    paragraph = methods_paragraph(fibonet.test(old / "run", root=old / "data", output="again").metrics)
    assert "outside the scored set" in paragraph and "trained" not in paragraph
