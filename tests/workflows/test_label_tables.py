"""`data.table` and `data.label_column` through the commands, and stored runs in layouts of today."""

import logging
import shutil
from dataclasses import replace

import pytest

import fibonet
from fibonet.cli.main import main
from fibonet.config.fit import FitConfig
from fibonet.data.cohort import Cohort
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.record import DataRecord
from fibonet.inference.predictor import ScoreRequest
from fibonet.inference.scoring import _read


def read(record, root, **settings):
    request = ScoreRequest("test", root, root, None, None, None, None)
    return _read(record, replace(request, **settings))


@pytest.fixture
def cohort(make_tree):
    root = make_tree(*(f"P{n:02}/1.png" for n in range(12)))
    rows = "".join(f"P{n:02},{n % 2},{n // 6}\n" for n in range(12))
    (root / "data.csv").write_text(f"Patient,grade,IDH\n{rows}")
    return root


def test_audit_says_what_it_understood(cohort, capsys, caplog):
    caplog.set_level(logging.INFO, "fibonet")
    assert main(["audit", str(cohort)]) == 1
    assert "grade (0, 1), IDH (0, 1)" in capsys.readouterr().err
    assert main(["audit", str(cohort), "--data.table=data.csv", "--data.label_column=IDH"]) == 0
    printed = "".join(capsys.readouterr())
    assert "12 scans in 2 classes: 0 (6), 1 (6)." in printed
    assert "Patients: 12, from the column 'Patient' of data.csv." in printed
    assert fibonet.audit(cohort, label_column="grade", against=cohort)["classes"] == {"0": 6, "1": 6}


def test_a_table_moves_with_its_data_and_labels_no_other(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(cohort)
    data = FitConfig(["--data.root=.", "--data.table=data.csv", "--data.label_column=grade"]).values.data
    assert data.table == str(cohort / "data.csv")
    record = ScanDataModule(data.root, table=data.table, label_column="grade", image_size=32).record
    monkeypatch.chdir(tmp_path)
    moved = cohort.rename(tmp_path / "moved")
    assert record.is_of(moved, read(record, moved))

    other = shutil.copytree(moved, tmp_path / "other")
    (other / "data.csv").unlink()
    (other / "theirs.csv").write_text(
        "id,x,grade\n" + "".join(f"P{n:02},{n % 3},{n // 2}\n" for n in range(4))
    )
    assert [scan.label for scan in read(record, other).manifest.scans] == list("0011")
    assert [scan.label for scan in read(record, other, label_column="x").manifest.scans] == list("0120")


def test_a_run_of_version_1_finds_its_split_in_a_layout_that_is_now_read_otherwise(make_tree, tmp_path):
    folders = ("Tumor/glioma", "Tumor/meningioma", "Normal")
    root = make_tree(*(f"{folder}/{n}.png" for folder in folders for n in range(8)))
    data = ScanDataModule(root, image_size=32, split="random")
    data.adopt_version(1, grouping=2)
    stored = data.record.to_plain()
    for name in ("table", "label_column", "version"):
        del stored["source"][name]
    record = DataRecord.from_plain(stored)
    assert record.classes == ["Normal", "Tumor"]
    assert record.restore_split(Cohort(record.source.load(), record.preprocessing)).parts == data.split.parts

    moved = root.rename(tmp_path / "moved")
    assert record.rows("test", read(record, moved)) == data.split.rows("test")
    # Other data is read by today's rules.
    shutil.copy(moved / "Normal/0.png", moved / "Normal/more.png")
    assert read(record, moved).manifest.classes == ["Normal", "glioma", "meningioma"]
