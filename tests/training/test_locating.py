import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import fibonet
from fibonet import FibonetError, ScanDataModule
from fibonet.config.fit import FitConfig
from fibonet.data.grouping.fingerprints import are_copies
from fibonet.data.manifests.healthy import healthy_classes
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.phantoms import write_phantoms
from fibonet.models import Backbone, finder
from fibonet.training.finder import likeliest_tumour, outline_training_scans

CPU = torch.device("cpu")


def rewritten(manifest, name, change):
    """A manifest beside the phantoms' own, with each row changed."""
    rows = [row | change(row) for row in csv.DictReader(manifest.read_text().splitlines())]
    with manifest.with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return manifest.with_name(name)


@pytest.fixture(scope="module")
def larger(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("larger"), patients_a_class=25, slices=2, size=80)


@pytest.fixture(scope="module")
def unmasked(larger):
    def change(row):
        return {"mask": "", "label": row["label"].replace("no_lesion", "healthy")}

    return rewritten(larger, "unmasked.csv", change)


@pytest.fixture(scope="module")
def locating(quick_fit, larger, tmp_path_factory):
    settings = {"data.root": larger, "data.image_size": 48, "data.crop": True, "trainer.max_epochs": 15}
    return quick_fit(output=tmp_path_factory.mktemp("locating"), **settings)


def test_masks_teach_it_to_outline_new_patients(locating):
    scores = locating.metrics["test"]
    low, high = scores["outlines"]["intervals"]["dice"]
    assert 0.6 < low < scores["outlines"]["dice"] < high
    assert scores["outlines"]["peak_in_tumour"] > 0.9
    counts = {"dice": 30, "peak_in_tumour": 30, "missed": 30, "false_alarm": 10, "slice_auc": 40}
    assert counts.items() <= scores["outlines"]["images"].items()
    assert "Dice of the found outline" in (locating.folder / "report.html").read_text()
    assert fibonet.test(locating.folder).metrics["test"]["outlines"] == scores["outlines"]


def test_the_reported_dice_is_that_of_the_written_outlines(locating, larger):
    paths = [path for path in locating.predictions.paths if "no_lesion" not in path]
    fibonet.predict(locating.folder, [larger.parent / path for path in paths], "table.csv", outlines="found")
    overlaps = []
    for path, row in zip(paths, csv.DictReader(Path("table.csv").read_text().splitlines()), strict=True):
        files = Path("found", row["outline"]), larger.parent / path.replace("images", "masks")
        found, true = (np.asarray(Image.open(file)) > 0 for file in files)
        overlaps.append(2 * (found & true).sum() / (found.sum() + true.sum()))
    assert locating.metrics["test"]["outlines"]["dice"] == pytest.approx(np.mean(overlaps), abs=2e-3)


def test_a_phantoms_class_is_lost_with_its_lesion(locating):
    blanked = locating.metrics["test"]["tumour_blanked"]
    assert blanked["images"] == 30
    assert blanked["accuracy"] < 0.4 < 0.7 < blanked["accuracy_unblanked"]


@pytest.mark.parametrize("crop", [False, True])
def test_masks_follow_the_crop_and_the_augmentation(tmp_path, crop):
    for number in range(20):
        scan, mask = np.zeros((2, 90, 120), np.uint8)
        scan[10 + number : 80, 50:110] = 90
        scan[40:55, 55 + number : 70 + number] = mask[40:55, 55 + number : 70 + number] = 255
        folder = tmp_path / "ab"[number % 2]
        folder.mkdir(exist_ok=True)
        Image.fromarray(scan).save(folder / f"{number}.png")
        Image.fromarray(mask).save(folder / f"{number}_mask.png")
    data = ScanDataModule(tmp_path, split="random", image_size=64, crop=crop)
    data.gives_masks = True
    images, _, further = next(iter(data.train_dataloader()))
    bright, masked = images > 190, further["masks"] > 127
    assert further["has_mask"].all()
    assert ((bright & masked).sum((1, 2)) / (bright | masked).sum((1, 2))).min() > 0.7


def test_some_scans_may_lack_a_mask_and_a_healthy_class_has_empty_ones(larger):
    def change(row):
        kept = row["label"] == "ring_lesion"
        return {"mask": row["mask"] * kept, "label": row["label"].replace("no_lesion", "No tumor")}

    data = ScanDataModule(rewritten(larger, "some.csv", change), image_size=32)
    rows = data.split.rows("train")
    masks, has_mask = data.masks.batch(rows)
    labels = np.array([data.manifest.scans[row].label for row in rows])
    assert set(labels[has_mask]) == {"No tumor", "ring_lesion"}
    assert set(labels[~has_mask]) == {"dark_lesion", "solid_lesion"}
    np.testing.assert_array_equal(masks.any(axis=(1, 2)), labels == "ring_lesion")


def test_a_mask_that_does_not_fit_is_named_and_not_learnt(phantoms, tmp_path):
    manifest = Path(shutil.copytree(phantoms.parent, tmp_path / "copy"), "manifest.csv")
    data = ScanDataModule(manifest)
    row = data.split.rows("train")[0]
    Image.new("L", (64, 20), 255).save(manifest.parent / data.manifest.scans[row].mask)
    assert row not in data.masks
    assert data.manifest.scans[row].mask in data.masks.notes[0]


@pytest.mark.parametrize("settings", [{"model.locate": False}, {"config": "configs/paper/4class.yaml"}])
def test_it_can_be_left_out_as_in_the_paper(quick_fit, settings):
    result = quick_fit(**settings, **{"trainer.max_epochs": 1})
    assert not fibonet.load_predictor(result.folder).locates
    assert "outlines" not in result.metrics["test"]


def test_without_masks_it_is_off_and_cannot_be_asked_for(quick_fit, unmasked):
    settings = {"data.root": unmasked, "trainer.max_epochs": 1}
    assert not fibonet.load_predictor(quick_fit(**settings).folder).locates
    with pytest.raises(FibonetError, match="--finder shipped"):
        quick_fit(**settings, **{"model.locate": True})


def test_a_run_as_finder_outlines_the_tumour_classes_where_their_masks_are(locating, larger, unmasked):
    data, true = (ScanDataModule(root, image_size=64, split_seed=1) for root in (unmasked, larger))
    true.split = data.split
    outline_training_scans(str(locating.folder), data, CPU)
    rows = data.split.rows("train")
    (found, has_mask), (masks, _) = (module.masks.batch(rows) for module in (data, true))
    is_healthy = np.array([data.manifest.scans[row].label == "healthy" for row in rows])
    assert has_mask[~is_healthy].mean() > 0.9
    assert has_mask[is_healthy].all()
    assert not found[is_healthy].any()
    assert 2 * (found & masks).sum() / (found.sum() + masks.sum()) > 0.7
    assert not any(data.masks.count_tumours(data.split.rows(part)) for part in ("val", "test"))


def test_a_finder_gives_a_locator_and_its_scans_are_counted_ever_after(quick_fit, locating, unmasked):
    def paths(run, part):
        rows = csv.DictReader((run.folder / "split.csv").read_text().splitlines())
        return {row["path"] for row in rows if row["split"] == part}

    result = quick_fit(finder=locating.folder, **{"data.root": unmasked, "data.split_seed": 1})
    assert fibonet.load_predictor(result.folder).locates
    assert "Classes without a tumour: healthy." in result.metrics["notes"][-1]
    learnt = len(paths(locating, "train") & paths(result, "test"))
    student = quick_fit(teacher=result.folder, **{"data.root": unmasked, "trainer.max_epochs": 1})
    for scored in (result, fibonet.test(result.folder), student):
        assert scored.metrics["test"]["learnt_by_finder"] == learnt > 0
    assert f"learnt the masks of {learnt} of these" in (result.folder / "report.html").read_text()
    with pytest.raises(FibonetError, match=r"needs training scans|different finder"):
        fibonet.fit(ckpt_path=result.folder, finder=None, **{"trainer.max_epochs": 9})


@pytest.mark.parametrize(
    "name", ["no_lesion", "Healthy Control", "controls", "Normal_brain", "notumor", "no"]
)
def test_a_class_is_healthy_by_its_name_unless_the_user_says_otherwise(name):
    others = ["abnormal", "not normal", "IDH negative", "0", "glioma"]
    manifest = Manifest(Path(), [Scan(f"{label}.png", label) for label in (name, *others)])
    assert healthy_classes(manifest, None) == [name]
    assert healthy_classes(manifest, []) == []
    assert healthy_classes(manifest, ["idh NEGATIVE"]) == ["IDH negative"]
    with pytest.raises(FibonetError, match="no class 'sane'"):
        healthy_classes(manifest, ["sane"])


def test_masks_say_more_than_a_name():
    scans = [Scan("1.png", "sano", marked=False), Scan("2.png", "control", marked=True)]
    assert healthy_classes(Manifest(Path(), scans), None) == ["sano"]


def test_a_healthy_answer_needs_no_tumour(locating, larger):
    answers = fibonet.predict(locating.folder, larger.parent / "images/no_lesion")
    assert sum(answers.tumour_found) < len(answers.paths) / 2
    assert answers.lack_their_tumour == [
        not found and name != "no_lesion"
        for found, name in zip(answers.tumour_found, answers.predicted, strict=True)
    ]


def test_masks_that_are_lost_are_counted(locating, larger, tmp_path):
    copy = shutil.copytree(
        larger.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("masks", "*d.csv", "some.csv")
    )
    assert fibonet.test(locating.folder, copy).metrics["test"]["unusable_masks"] == 40


def test_a_finder_must_be_able_to_locate(quick_fit, repository):
    with pytest.raises(FibonetError, match="has no locator"):
        quick_fit(finder=repository / "tests/stored/format-3/run")
    with pytest.raises(FibonetError, match="does not exist"):
        quick_fit(finder="shiped")


def test_the_finder_keeps_one_region_and_only_if_it_is_sure():
    probabilities = np.zeros((9, 9), np.float32)
    probabilities[:3], probabilities[6:, :2] = 0.6, 0.9
    np.testing.assert_array_equal(likeliest_tumour(probabilities), probabilities > 0.8)
    assert likeliest_tumour(probabilities / 2) is None


def test_the_shipped_finder_is_small_and_is_not_loaded_where_all_scans_have_masks(quick_fit, monkeypatch):
    assert Path(finder.__file__).with_suffix(".safetensors").stat().st_size < 10**6
    monkeypatch.setattr(finder, "BACKBONE", None)
    assert "learnt_by_finder" not in quick_fit(finder="Shipped", **{"trainer.max_epochs": 1}).metrics["test"]


def test_an_ensemble_pools_at_the_finder_and_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr(finder, "BACKBONE", Backbone(finder.BACKBONE.name, pretrained=False, frozen=True))
    root = write_phantoms(tmp_path, patients_a_class=5, slices=1, size=64)
    extractors = [{"name": "finder", "image_size": 56}]
    result = fibonet.ensemble(extractors=extractors, classifiers=["linear"], data={"root": root})
    assert result.metrics["test"]["learnt_by_finder"] == 0
    assert result.metrics["preprocessing"]["finder"]["crop"]
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / "empty"))
    again = fibonet.test(result.folder).predictions.probabilities
    np.testing.assert_allclose(again, result.predictions.probabilities, atol=0.02)


def test_the_shipped_finder_knows_its_scans_in_another_set(real_data):
    for name, least, most in (("brain-4", 1400, 1600), ("brain-44", 0, 0)):
        previews = ScanDataModule(real_data / name, image_size=32).cohort.previews
        assert least <= are_copies(previews, finder.learnt_sketches()).sum() <= most


@pytest.mark.parametrize(
    ("typed", "classes"), [("no", ["no"]), ("0", ["0"]), ("[]", []), ("[a,b]", ["a", "b"])]
)
def test_healthy_classes_are_typed_as_they_are_named(typed, classes):
    assert (
        FitConfig(["--data.root=scans", "--data.healthy", typed]).instantiate().data.source.healthy == classes
    )
