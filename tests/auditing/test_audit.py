import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import fibonet
from fibonet.cli.main import main
from fibonet.data.datamodule import ScanDataModule
from fibonet.errors import FibonetError


@pytest.fixture
def spoilt(make_tree):
    root = make_tree(
        *(f"{part}/{label}/{n}.png" for part in ("train", "test") for label in "ab" for n in range(8))
    )
    first, second, third = (Image.open(root / f"train/a/{n}.png") for n in range(3))
    shutil.copy(root / "train/a/0.png", root / "test/a/exact.png")
    first.resize((200, 150)).save(root / "train/a/near.jpg", quality=90)
    second.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(root / "test/b/<i onclick=x>flipped.jpg", "PNG")
    third.rotate(90).save(root / "train/a/turned.png")
    (root / "train/b/cut.png").write_bytes((root / "train/b/0.png").read_bytes()[:99])
    return root


def test_each_planted_fault_is_found(spoilt):
    found = fibonet.audit(spoilt, "out")
    assert found == json.loads(Path("out/audit.json").read_text())
    assert (found["classes"], list(found["unreadable"])) == ({"a": 19, "b": 17}, ["train/b/cut.png"])
    assert [found["copies"][kind] for kind in ("exact", "near", "flipped_or_turned")] == [1, 1, 2]
    assert sorted([image["relation"] for image in images] for images in found["copies"]["sets"]) == [
        ["first", "exact", "near"],
        ["first", "flipped"],
        ["first", "turned"],
    ]
    flipped = "test/b/<i onclick=x>flipped.jpg"
    assert [[x["path"] for x in images] for images in found["label_conflicts"]["sets"]] == [
        [flipped, "train/a/1.png"]
    ]
    leak = found["given_splits"]["test_in_train"]
    assert (leak["identical"], leak["paths"]) == (1, ["test/a/exact.png", flipped])
    assert found["files"]["misnamed"] == {flipped: "PNG"}
    page = Path("out/report.html").read_text()
    assert "&lt;i onclick" in page
    assert "<i onclick" not in page
    assert page.count("data:image/jpeg") >= 7


def test_its_groups_are_those_of_fit(spoilt):
    (spoilt / "train/b/cut.png").unlink()
    fibonet.audit(spoilt, "out")
    data = ScanDataModule(str(spoilt), image_size=32, augmentations=[])
    with Path("out/groups.csv").open() as file:
        rows = [(row["path"], int(row["group"])) for row in csv.DictReader(file)]
    assert rows == [(scan.path, g) for scan, g in zip(data.manifest.scans, data.cohort.groups, strict=True)]


def test_overlap_with_a_plain_folder(spoilt, tmp_path, capsys):
    other = tmp_path / "other"
    other.mkdir()
    shutil.copy(spoilt / "test/b/3.png", other / "same.png")
    Image.open(spoilt / "test/b/4.png").rotate(180).resize((99, 99)).save(other / "turned.jpg", quality=90)
    Image.linear_gradient("L").save(other / "new.png")
    assert main(["audit", str(spoilt), "--against", str(other), "--output", "out"]) == 0
    assert "and 2 of its 3 have one here" in capsys.readouterr().out
    overlap = json.loads(Path("out/audit.json").read_text())["overlap"][str(other)]
    assert overlap["pairs"] == {"test/b/3.png": "same.png", "test/b/4.png": "turned.jpg"}
    assert fibonet.audit(other, "plain")["classes"] == {}


def test_a_class_that_its_file_format_gives_away(make_tree):
    root = make_tree(*(f"{label}/{n}.png" for label in "ab" for n in range(25)))
    for file in root.glob("b/*"):
        Image.open(file).convert("RGB").save(file)
    for scores in fibonet.audit(root)["shortcuts"].values():
        assert scores["file_properties"] == 1
        assert scores["pixel_matcher"] < 0.75
        assert scores["largest_class"] <= 0.5


def test_known_patients_measure_the_inferred_groups(phantoms):
    found = fibonet.audit(phantoms, "out")
    assert found["groups"]["count"] == found["patients"]["patients"] == 40
    assert (
        found["shortcuts"]["random"]["pixel_matcher"] > found["shortcuts"]["grouped"]["pixel_matcher"] + 0.3
    )
    assert found["patients"]["pair_recall"] > 0.9


def test_nothing_is_overwritten_or_put_among_the_scans(phantoms, trained):
    with pytest.raises(FibonetError, match=r"already has report\.html"):
        fibonet.audit(phantoms, trained.folder)
    with pytest.raises(FibonetError, match="in the data folder"):
        fibonet.audit(phantoms.parent, phantoms.parent / "audit")
