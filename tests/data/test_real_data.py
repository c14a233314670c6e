import csv
import hashlib
from collections import defaultdict

import numpy as np
import pytest

import fibonet
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.preprocessing import preview


def load(root, **settings):
    return ScanDataModule(str(root), image_size=32, augmentations=[], **settings)


def parts_by(data, keys):
    parts = defaultdict(set)
    for key, part in zip(keys, data.split.parts, strict=True):
        parts[key] |= {part} - {"excluded"}
    return parts.values()


def pixel_matcher(data):
    pixels = data.cohort.thumbnails.reshape(len(data.targets), -1)
    train, val = data.split.rows("train"), data.split.rows("val")
    nearest = np.corrcoef(pixels[val], pixels[train])[: len(val), len(val) :].argmax(axis=1)
    return np.mean(data.targets[train][nearest] == data.targets[val])


@pytest.mark.parametrize(
    ("folder", "name", "images", "classes"),
    [
        ("brain-4", None, 3264, 4),
        ("brain-44", None, 4479, 44),
        ("brain-44", "brain-15", 4479, 15),
        ("br35h", None, 3000, 2),
        ("brain-2-small", None, 253, 2),
    ],
)
def test_public_sets_are_read_whole_and_split_without_copies(real_data, folder, name, images, classes):
    data = load(real_data / folder, name=name)
    assert (len(data.manifest.scans), len(data.manifest.classes)) == (images, classes)
    digests = [hashlib.md5(file.read_bytes()).digest() for file in data.manifest.files]
    assert all(len(parts) == 1 for parts in parts_by(data, digests))
    assert len(data.split.rows("test")) / images == pytest.approx(0.2, abs=0.02)


def test_groups_take_away_the_pixel_matchers_score(real_data):
    assert pixel_matcher(load(real_data / "brain-44", split="random")) > 0.75
    assert pixel_matcher(load(real_data / "brain-44")) < 0.35


def test_all_44_classes_have_english_names(real_data):
    names = english_names(load(real_data / "brain-44").manifest.classes)
    assert len(set(names)) == 44
    assert not any(part in name for name in names for part in ("citoma", "dimoma", "piloma", "Medulo", "_"))


def test_the_given_4_class_split_loses_its_copies(real_data):
    data = load(real_data / "brain-4", split="given")
    tested = [data.manifest.scans[row].path for row in data.split.rows("test")]
    assert len(tested) == 394
    assert all(path.startswith("Testing/") for path in tested)
    assert all(len(parts) <= 1 for parts in parts_by(data, data.scans.digests))
    assert len(data.split.rows("excluded")) > 200


def test_no_patient_is_in_two_parts(real_data):
    data = load(real_data / "cheng" / "manifest.csv")
    with (real_data / "cheng" / "manifest.csv").open() as file:
        patients = {row["path"]: row["patient"] for row in csv.DictReader(file)}
    assert all(len(parts) == 1 for parts in parts_by(data, [patients[s.path] for s in data.manifest.scans]))
    assert data.record.split["caveats"] == []


def test_an_overlapping_set_is_tested_without_the_images_seen(real_data, quick_fit):
    run = quick_fit(**{"data.root": real_data / "brain-2-small", "trainer.max_epochs": 1}).folder
    result = fibonet.test(run, root=real_data / "br35h")
    split = result.metrics["split"]
    assert split["left_out"]["seen"] > 1200  # most of them flipped or turned
    assert split["images"]["test"] > 50
    scored, met = (
        np.stack([preview(file.read_bytes()).thumbnail.ravel() for file in files])
        for files in (
            [real_data / "br35h" / path for path in result.predictions.paths],
            real_data.glob("brain-2-small/*/*"),
        )
    )
    assert np.corrcoef(scored, met)[: len(scored), len(scored) :].max() < 0.99
