"""One answer for each patient, from all of their slices."""

import csv
import json
import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.metrics import recall_score, roc_auc_score

import fibonet
from fibonet.cli.main import main
from fibonet.data.context import training_context
from fibonet.data.phantoms import draw_phantom
from fibonet.evaluation.patients import patient_answers
from fibonet.evaluation.pooling import pooled_probabilities
from fibonet.evaluation.scoring import Item, ScoredSet
from fibonet.evaluation.tumours import MaskCheck, tumour_scores
from fibonet.runs.predictions import Predictions
from fibonet.training.losses import ClassificationLoss

GRADE = "neoplasm_histologic_grade"
SITES = ("CS", "DU", "HT")


def write_cohort(folder, patients=18, size=48):
    """As TCGA-LGG is downloaded. Of four slices two have a lesion, whose grade shows in one channel."""
    rows = [f"Patient,histological_type,{GRADE}"]
    for number in range(patients):
        patient, grade = f"TCGA_{SITES[number % 3]}_{4000 + number}", 1 + number % 2
        rows.append(f"{patient},{1 + number // 2 % 3},{grade}")
        (home := folder / f"{patient}_20000101").mkdir(parents=True)
        for level in range(4):
            labels = ["dark_lesion", "solid_lesion", "solid_lesion" if grade == 2 else "dark_lesion"]
            drawn = [
                draw_phantom(label if level < 2 else "no_lesion", number, level, size) for label in labels
            ]
            first, second, third = (pixels / 255 for pixels, _ in drawn)
            contrasts = np.dstack([first, second * (1 - 0.9 * np.roll(first, 3, axis=0)), third**2])
            Image.fromarray((255 * contrasts).astype(np.uint8)).save(home / f"{home.name}_{level}.tif")
            Image.fromarray(drawn[0][1]).save(home / f"{home.name}_{level}_mask.tif")
    (folder / "data.csv").write_text("\n".join(rows))
    return folder


def rows_of(file):
    with Path(file).open() as text:
        return list(csv.DictReader(text))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def run(quick_fit, cohort, tmp_path_factory):
    settings = {
        "data.root": cohort,
        "data.label_column": GRADE,
        "data.batch_size": 4,
        "data.augmentations": [],
        "trainer.max_epochs": 6,
    }
    return quick_fit(output=tmp_path_factory.mktemp("run"), **settings)


def folders_of(run, cohort):
    return [next(cohort.glob(f"{row['patient']}_*")) for row in rows_of(run.folder / "patients.csv")]


def test_patients_are_scored_by_their_own_names_on_all_their_slices(run):
    rows, scores = rows_of(run.folder / "patients.csv"), run.metrics["test"]["patients"]
    assert list(rows[0]) == ["patient", "label", "prediction", "confidence", "p_1", "p_2"]
    assert {row["patient"] for row in rows} == {path[:12] for path in run.predictions.paths}
    assert (scores["count"], scores["slices"]) == (len(rows), 4 * len(rows))
    labels, guesses = ([row[name] for row in rows] for name in ("label", "prediction"))
    second = scores["per_class"]["2"]
    assert second["recall"] == recall_score(labels, guesses, pos_label="2")
    assert second["specificity"] == recall_score(labels, guesses, pos_label="1")
    assert second["auc"] == roc_auc_score(labels, [float(row["p_2"]) for row in rows])
    for name, (low, high) in second["intervals"].items():
        assert low <= second[name] <= high


def test_a_patient_has_the_same_answer_without_masks_and_the_dice_is_of_all_slices(run, cohort):
    for folder in folders_of(run, cohort):
        shutil.copytree(folder, Path("new", folder.name), ignore=shutil.ignore_patterns("*_mask.tif"))
    fibonet.predict(run.folder, "new", "out/predictions.csv", outlines="out/masks")

    ours, theirs = rows_of("out/patients.csv"), rows_of(run.folder / "patients.csv")
    assert [row["patient"][:12] for row in ours] == [row["patient"] for row in theirs]
    assert [float(row["p_2"]) for row in ours] == pytest.approx([float(r["p_2"]) for r in theirs], abs=1e-4)

    pairs = defaultdict(list)
    for row in rows_of("out/predictions.csv"):
        scan = Path(row["path"]).relative_to("new")
        files = Path("out/masks", row["outline"]), cohort / scan.with_stem(f"{scan.stem}_mask")
        pairs[scan.parent].append([np.asarray(Image.open(file)) > 0 for file in files])
    volumes = [np.array(slices).swapaxes(0, 1) for slices in pairs.values()]
    dice = np.mean([2 * (found & true).sum() / (found.sum() + true.sum()) for found, true in volumes])
    outlines = run.metrics["test"]["outlines"]
    assert outlines["patient_dice"] == pytest.approx(dice, abs=1e-3)
    assert dice > 0.05
    assert outlines["images"]["slice_auc"] == 4 * len(theirs)


def test_the_auc_for_a_tumour_ranks_slices_by_their_peaks():
    generator = np.random.default_rng(0)
    has_tumour = generator.random(40) < 0.4
    peaks = (generator.random(40) + 0.3 * has_tumour).round(1)
    checks = [
        MaskCheck(dice=0.5, peak=peak) if is_tumour else MaskCheck(false_alarm=False, peak=peak)
        for is_tumour, peak in zip(has_tumour, peaks, strict=True)
    ]
    outlines = tumour_scores(checks, has_tumour, list(range(40)), [None] * 40)["outlines"]
    assert outlines["slice_auc"] == pytest.approx(roc_auc_score(has_tumour, peaks))


def test_predict_keeps_a_table_of_patients_that_is_not_its_own(run, cohort):
    Path("patients.csv").write_text("patient,age\nP1,50\n")
    for _ in range(2):
        fibonet.predict(run.folder, folders_of(run, cohort)[0], "answers.csv")
    assert Path("patients.csv").read_text() == "patient,age\nP1,50\n"
    assert len(rows_of("answers_patients.csv")) == 1


@pytest.mark.parametrize(
    ("paths", "patients"),
    [
        (["glioma/1.png", "glioma/2.png", "normal/1.png", "meningioma/1.png"], None),
        (["grade_2/grade_2_a.png", "grade_3/grade_3_a.png"], None),
        (["2022/a.png", "2023/a.png", "2024/a.png"], None),
        (["site_001/a.png", "site_002/a.png", "site_003/a.png"], None),
        (["anna/SE000001/1.png", "anna/SE000002/1.png", "bob/SE000003/1.png"], None),
        (["cases_2025/a.png", "cases_2025/b.png"], None),
        (["patients_2024/X_4942/X_4942_1.png", "patients_2024/X_4943/X_4943_1.png"], ["X_4942", "X_4943"]),
        (["A/patient_1/1.png", "B/patient_1/1.png"], ["data/A/patient_1", "data/B/patient_1"]),
        (["a/Patient_1/1.png", "a/Patient_1/2.png", "b/Patient_2/1.png"], ["Patient_1", "Patient_2"]),
    ],
)
def test_predict_takes_folders_for_patients_only_if_they_are_named_so(trained, make_tree, paths, patients):
    found = fibonet.predict(trained.folder, make_tree(*paths)).patients
    assert (found and found.paths) == patients


@pytest.mark.parametrize("split", ["grouped", "random"])
def test_empty_slices_teach_no_class_and_none_is_of_a_held_out_patient(cohort, split):
    data = fibonet.ScanDataModule(cohort, label_column=GRADE, image_size=32, split=split, augmentations=[])
    data.gives_masks, scans = True, data.manifest.scans
    held_out = {scans[row].patient for row in data.split.rows("val", "test")}
    context = training_context(data.cohort, data.split)
    assert {scans[row].patient for row in context} == {scan.patient for scan in scans} - held_out

    _, targets, further = zip(*data.train_dataloader(), strict=True)
    has_tumour = torch.cat([batch["masks"].flatten(1).any(1).bool() for batch in further])
    assert torch.equal(torch.cat(targets) >= 0, has_tumour)
    assert (~has_tumour).sum() == len(context) > 0


def test_a_slice_without_a_class_adds_no_loss():
    logits, targets = torch.tensor([[1.0, 2], [5, 0], [0, 3]]), torch.tensor([1, -1, 0])
    loss = ClassificationLoss("plain", [1, 1], 0.0, 0.0)
    assert loss(logits, targets) == pytest.approx(F.cross_entropy(logits[[0, 2]], targets[[0, 2]]).item())
    assert loss(logits[1:2], targets[1:2]) == 0


def test_slices_weigh_as_much_as_the_tumour_found_in_them():
    slices = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]], np.float32)
    assert pooled_probabilities(slices, ["a", "b"], [0, 0.03, 0.01]) == pytest.approx([0.3, 0.7])


def test_the_tutorial(cohort, repository):
    Path("tcga-lgg").symlink_to(cohort)
    shutil.copytree(
        next(cohort.glob("TCGA_*")), "new_patients/patient_1", ignore=shutil.ignore_patterns("*mask*")
    )
    tutorial = (repository / "docs/cohorts.md").read_text().split("## One answer")[0]
    briefly = [
        "--data.image_size=32",
        "--trainer.max_epochs=1",
        "--gradcam.scans=0",
        "--model.network.blocks=6",
    ]
    tutorial = tutorial.replace("--data.folds 5", "--data.folds 2")
    commands = [shlex.split(line) for line in re.findall(r"^fibonet (.*)", tutorial, re.MULTILINE)]
    for command in commands:
        assert main(command + briefly * (command[0] == "fit")) == 0

    assert len(commands) == 4
    for name in ("lgg", "lgg-sites"):
        assert len(rows_of(f"runs/{name}/patients.csv")) == 18
        metrics = json.loads(Path(f"runs/{name}/metrics.json").read_text())
        assert list(metrics["test"]["sites"]) == list(SITES)
        assert metrics["preprocessing"]["sequences"] == ["red", "green", "blue"]
        assert (
            "18 patients"
            in re.search(r"<title>(.*)</title>", Path(f"runs/{name}/report.html").read_text())[1]
        )
    assert [row["patient"] for row in rows_of("answers/patients.csv")] == ["patient_1"]


def test_labels_pick_no_slices_and_each_site_has_its_own_patients():
    people = [("1", "X"), ("1", "X"), ("1", "Y"), ("2", "X"), ("2", "X")]
    items = [Item(row, row, "", patient, site=site) for row, (patient, site) in enumerate(people)]
    labels, classes = (
        ["glioma", "no_tumor", "no_tumor", "glioma", "meningioma"],
        ["glioma", "meningioma", "no_tumor"],
    )
    slices = np.eye(3, dtype=np.float32)[[2, 1, 2, 0, 1]]
    answers = patient_answers(ScoredSet(items, Predictions([""] * 5, labels, classes, slices), {}))
    assert (answers.predictions.paths, answers.predictions.labels) == (["X/1", "Y/1"], ["glioma", "no_tumor"])
    assert (answers.predictions.predicted, answers.left_out) == (["meningioma", "no_tumor"], 1)
