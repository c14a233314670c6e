import csv

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import StratifiedGroupKFold

import fibonet
from fibonet.data.grouping.copies import find_copies
from fibonet.data.grouping.groups import find_groups
from fibonet.data.grouping.previews import Previews
from fibonet.data.preprocessing import preview


def test_the_4_class_set_repeats_its_training_images(real_data):
    found = fibonet.audit(real_data / "brain-4", against=real_data / "brain-2-small")
    leak = found["given_splits"]["test_in_train"]
    assert leak["identical"] >= 88
    assert leak["copies"] == pytest.approx(270, abs=10)
    assert leak["by_class"]["no_tumor"] == {"images": 105, "copies": 105}
    assert found["copies"]["distinct_files"] == len({f.read_bytes() for f in real_data.glob("brain-4/*/*/*")})
    assert next(iter(found["overlap"].values()))["ours_in_theirs"] > 50


def test_the_44_class_set(real_data):
    found = fibonet.audit(real_data / "brain-44")
    assert found["label_conflicts"]["identical_files"] == 10
    assert (min(found["classes"].values()), found["files"]["formats"]["WEBP"]) == (17, 1)
    assert ".JPG" in found["files"]["suffixes"]
    assert found["files"]["names_in_several_folders"] > 0
    assert found["shortcuts"]["random"]["pixel_matcher"] > 0.88
    assert found["shortcuts"]["grouped"]["pixel_matcher"] < 0.26
    # One healthy volume alone has 118 slices.
    assert found["groups"]["largest"] < 130


def test_the_small_set_lies_in_br35h(real_data):
    found = fibonet.audit(real_data / "brain-2-small", against=real_data / "br35h")
    assert next(iter(found["overlap"].values()))["ours_in_theirs"] > 240
    assert set(found["files"]["misnamed"].values()) == {"PNG"}
    assert {"RGBA", "P"} <= set(found["files"]["modes"])


def test_inferred_groups_remove_the_inflation_that_patients_do(real_data):
    """With another resizer, nearest-neighbour baseline and fold dealer than the audit's."""
    with (real_data / "cheng/manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    files = [real_data / "cheng" / row["path"] for row in rows]
    labels, patients = (np.array([row[column] for row in rows]) for column in ("label", "patient"))
    previews = Previews([preview(file.read_bytes()) for file in files])
    copies = find_copies(previews)
    assert len(set(zip(copies.sets, patients, strict=True))) == len(set(copies.sets)), (
        "no copy is a stranger's"
    )
    inferred = find_groups(previews, [""] * len(rows), copies)
    alike = np.corrcoef([np.ravel(Image.open(file).convert("L").resize((32, 32))) for file in files])

    def accuracy(groups, seeds):
        hits = [
            labels[train[alike[np.ix_(test, train)].argmax(axis=1)]] == labels[test]
            for seed in range(seeds)
            for train, test in StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(
                files, labels, groups
            )
        ]
        return np.concatenate(hits).mean()

    random = accuracy(np.arange(len(rows)), 3)
    assert 0.95 <= (random - accuracy(inferred, 20)) / (random - accuracy(patients, 20)) <= 1.10
    assert np.bincount(inferred).max() < 60
