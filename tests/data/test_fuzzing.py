"""Any layout or manifest is either read soundly or refused with a message."""

import csv
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fibonet.data.manifests.columns import is_header
from fibonet.data.manifests.folders import read_layout
from fibonet.data.manifests.manifest import folded
from fibonet.data.manifests.source import Source
from fibonet.data.manifests.table import read_manifest
from fibonet.errors import FibonetError
from fibonet.readers.files import Listing
from fibonet.tables import read_sheets

WORDS = [
    "train",
    "Test",
    "val",
    "images",
    "masks",
    "pred",
    "yes",
    "YES",
    "no",
    "p1",
    "P2",
    "1",
    "T1",
    "axial",
    "é, =x",
]
NAMES = st.sampled_from(WORDS) | st.text(
    st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=4
)
FILES = st.sampled_from(["a.png", "a_mask.png", "b.JPG", "c_seg.nii.gz"])
CELLS = st.sampled_from(
    [*WORDS, "a.png", "b.png", "", "NA", '"', "..", ".", "/", "a.png#1", "x" * 300]
) | st.text(max_size=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "inner"
    folder.mkdir()
    (folder / "a.png").touch()
    return folder


@settings(max_examples=300)
@given(
    st.sets(st.tuples(st.lists(NAMES, max_size=4).map(tuple), FILES), max_size=8),
    st.sampled_from([None, True, False]),
)
def test_layouts(files, patient_folders):
    paths = sorted("/".join([*folders, name]) for folders, name in files)
    with suppress(FibonetError):
        manifest = read_layout(Path("root"), Listing(paths), patient_folders)
        used = {path for scan in manifest.scans for path in (scan.path, scan.mask)}
        assert used >= set(paths) or manifest.notes
        for scan in manifest.scans:
            assert scan.label and folded(scan.label) in map(folded, scan.path.split("/")[:-1])
        assert len({bool(scan.split) for scan in manifest.scans}) == 1


@settings(max_examples=300)
@given(st.lists(st.lists(CELLS, max_size=5), max_size=4), st.sampled_from(",;\t"), st.integers(2, 5))
def test_any_manifest(folder, rows, separator, columns):
    header = ["path", "label", "patient", "split", "mask"][:columns]
    rows = [header, ["a.png", "yes", "p1", "train", ""][:columns], *rows]
    (folder / "m.csv").write_text("\n".join(separator.join(row) for row in rows), errors="replace")
    with suppress(FibonetError):
        scans = read_manifest(*read_sheets(folder / "m.csv", is_header)).scans
        assert all(scan.path and scan.label for scan in scans)
        assert len({scan.path for scan in scans}) == len(scans)


@given(
    st.lists(
        st.text("aéÉ ,;=+'\"ß-", min_size=1, max_size=8).map(lambda text: f"={text}x"),
        min_size=1,
        max_size=4,
        unique_by=folded,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_names_survive_as_a_spreadsheet_saves_them(folder, labels, separator, encoding):
    rows = [
        ("a.png" if number == 0 else f"scans\\{number}.png", label) for number, label in enumerate(labels)
    ]
    with (folder / "m.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [["My scans"], [], ["Path", "LABEL"], *rows, ["", ""]]
        )
    assert [scan.label for scan in Source(str(folder / "m.csv")).load().scans] == labels
