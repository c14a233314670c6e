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


def unfinished_copy(folder):
    """A run as it is just before its result is saved, with its settings and its metrics."""
    run, metrics = RunFolder(Path("run")), RunFolder(folder).read_metrics()
    run.path.mkdir()
    for file in (run.config, run.split):
        shutil.copy(folder / file.name, file)
    metrics.pop("facts", None)
    return run, yaml.safe_load(run.config.read_text()), metrics


def paragraph_of(run, metrics):
    return methods_paragraph(metrics | {"facts": gather_facts(run, metrics, None)})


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
    run, config, metrics = unfinished_copy(trained.folder)
    for whole, changes in ((config, settings), (metrics, outcome)):
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            (whole[section] if section else whole)[name] = value
    run.write_config(yaml.safe_dump(config))
    paragraph = paragraph_of(run, metrics)
    assert said in paragraph and unsaid not in paragraph


def test_a_series_gives_the_range_of_its_runs_outcomes(trained):
    run, config, metrics = unfinished_copy(trained.folder)
    config["data"] |= {"folds": 2, "repeats": 3, "split_seed": 4}
    run.write_config(yaml.safe_dump(config))
    for fold, outcome in enumerate(({"epoch": 2}, {"epoch": 7, "locator": False}), start=1):
        run.member((1, fold)).write_metrics(metrics | {"training": metrics["training"] | outcome})
    metrics["series"] = {"runs": ["repeat-1-fold-1", "repeat-1-fold-2"]}
    paragraph = paragraph_of(run, metrics)
    for clause in (
        "2-fold cross-validation was run 3 times (seeds 4 to 6)",
        "epoch 2 to 7",
        "In 1 of the runs",
    ):
        assert clause in paragraph
    assert "the training set had" not in paragraph.casefold()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("ensemble", "chosen and calibrated on the validation set"),
        ("regions/repeat-1-fold-1", "Tsallis"),
        ("grades", "EL-APMC"),
    ],
)
def test_each_kind_of_run_is_described_as_itself(name, said):
    run, _, metrics = unfinished_copy(STORED / "format-3" / name)
    paragraph = paragraph_of(run, metrics)
    assert said in paragraph and "epoch" not in paragraph


def test_nothing_is_claimed_of_how_an_earlier_release_trained():
    old = STORED / "format-3"
    paragraph = methods_paragraph(fibonet.test(old / "run", root=old / "data", output="again").metrics)
    assert "outside the scored set" in paragraph and "trained" not in paragraph
