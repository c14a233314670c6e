import pytest

from fibonet.data.manifests import catalogue
from fibonet.data.manifests.source import Source
from fibonet.errors import FibonetError


def read(root, *fields, **settings):
    scans = Source(str(root), **settings).load().scans
    return [tuple(getattr(scan, name) for name in fields) for scan in scans]


@pytest.mark.parametrize(
    "pattern",
    ["{}/1.png", "archive/My Set/{}/1.JPG", "{0}/{0}/1.png", "images/{}/1.png", "{}/images/1.png", "{}/IM01"],
)
def test_class_folders(make_tree, pattern):
    root = make_tree(pattern.format("a"), pattern.format("b"))
    assert read(root, "label", "patient", "split") == [("a", "", ""), ("b", "", "")]


@pytest.mark.parametrize("pattern", ["{split}/{label}", "set/{split}/{split}/{label}", "{label}/{split}"])
@pytest.mark.parametrize(
    "names",
    [("train", "val", "test"), ("Training", "Validation", "TESTING"), ("train_set", "valid", "Test Data")],
)
def test_split_folders(make_tree, pattern, names):
    root = make_tree(*(pattern.format(split=s, label=c) + "/1.png" for s in names for c in "ab"))
    assert set(read(root, "split", "label")) == {(s, c) for s in ("train", "val", "test") for c in "ab"}


def test_letter_case_does_not_make_a_new_class(make_tree):
    root = make_tree("train/Glioma/1.png", "train/Glioma/2.png", "test/glioma/1.png", "train/b/1.png")
    assert Source(str(root)).load().classes == ["Glioma", "b"]


def test_stray_files_are_passed_over(make_tree):
    root = make_tree("a/1.png", "a/1_mask.png", "b/1.png", "__MACOSX/a/1.png", "masks/a/1.png", "cover.png")
    for name in (".DS_Store", "a/Thumbs.db", "a/._1.png", "b/notes.txt"):
        (root / name).write_text("x")
    (root / "b" / "loop").symlink_to(root)
    manifest = Source(str(root)).load()
    assert [scan.path for scan in manifest.scans] == ["a/1.png", "b/1.png"]
    assert all(name in " ".join(manifest.notes) for name in ("cover.png", "notes.txt", "1_mask.png"))


def test_patients_from_folders_or_names(make_tree):
    root = make_tree("a/P1/T1/s7_1.png", "a/P2/s8_1.png", "b/p1/S7_2.png")
    assert read(root, "patient") == [("p1",), ("P2",), ("p1",)]
    assert read(root, "patient", patient_folders=False) == [("",)] * 3
    assert read(root, "patient", patient_pattern=r"s(\d+)_") == [("7",), ("8",), ("7",)]
    with pytest.raises(FibonetError, match="no patient in a/P2/s8_1"):
        read(root, patient_pattern="s7")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["1.png"], "no images in class folders"),
        (["train/a/1.png", "extra/a/1.png"], "beside them extra"),
        (["P1/tumour/1.png", "P2/tumour/1.png", "P2/clear/1.png"], "share the subfolders tumour"),
        (["a/test/1.png", "b/1.png"], "but not b/1.png"),
    ],
)
def test_unclear_layouts_are_refused(make_tree, paths, message):
    with pytest.raises(FibonetError, match=message):
        read(make_tree(*paths))


def test_planes_and_sequences_are_not_patients(make_tree):
    root = make_tree("a/Axial/T1C+/1.png", "a/sag/T2 FLAIR/P1/1.png", "b/Axial/T1/P2/1.png")
    assert read(root, "patient") == [("",), ("P1",), ("P2",)]
    assert read(root, "patient", patient_folders=True) == [("Axial",), ("sag",), ("Axial",)]


@pytest.mark.parametrize("pattern", ["tumor_{split}/{label}", "{split} (80%)/{label}", "{label}/T1/{split}"])
def test_less_usual_split_folders(make_tree, pattern):
    root = make_tree(*(pattern.format(split=s, label=c) + "/1.png" for s in ("Train", "Test") for c in "ab"))
    assert set(read(root, "split", "label", "patient")) == {
        (s, c, "") for s in ("train", "test") for c in "ab"
    }


def test_a_split_column_is_known_by_its_content(make_tree):
    root = make_tree("1.png", "2.png")
    (root / "list.csv").write_text("path,label,Patient Code,phase,age\n1.png,a,X,train,5\n2.png,b,Y,Test,6\n")
    assert read(root / "list.csv", "patient", "split") == [("X", "train"), ("Y", "test")]
    assert Source(str(root / "list.csv")).load().notes == ["Columns of the manifest that are not used: age."]


def test_manifest_file(make_tree):
    root = make_tree("x/1.png", "x/2.png", "x/3.png")
    (root / "list.csv").write_text(
        "File Name;Class;Patient ID;Split;Mask\n"
        "x\\2.png;B;007;Testing;m\\2.png\n"
        f"{root}/x/1.png;a;N/A;train;\n"
        "./x/3.png;a;P1;valid;\n"
        "x/3.png;a;P1;valid;\n"
    )
    assert read(root / "list.csv", "path", "label", "patient", "split", "mask") == [
        ("x/1.png", "a", "", "train", ""),
        ("x/2.png", "B", "007", "test", "m/2.png"),
        ("x/3.png", "a", "P1", "val", ""),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1.png,a,later", "line 2: the split is 'later'"),
        ("1.png,a,train\n1.png,b,train", "line 3: 1.png is listed twice"),
        ("1.png,#N/A,train", "line 2: the label is #N/A"),
        ("elsewhere/1.png,a,train", "None of the images"),
    ],
)
def test_bad_manifests(make_tree, rows, message):
    root = make_tree("1.png")
    (root / "list.csv").write_text(f"path,label,split\n{rows}\n")
    with pytest.raises(FibonetError, match=message):
        read(root / "list.csv")


def test_a_folder_with_a_manifest_keeps_its_patients(phantoms):
    assert read(phantoms.parent, "path", "patient") == read(phantoms, "path", "patient")


@pytest.mark.parametrize(
    "extras",
    [
        ["pred/p0.jpg", "Br35H-Mask-RCNN/TRAIN/y0.jpg", "Br35H-Mask-RCNN/TEST/y1.jpg"],
        ["brain_tumor_dataset/yes/y0.jpg", "brain_tumor_dataset/no/n0.jpg"],
    ],
)
def test_extra_folders_of_the_two_class_downloads(make_tree, extras):
    root = make_tree(*(f"archive/{path}" for path in ["yes/y0.jpg", "no/n0.jpg", *extras]))
    assert read(root, "label", "split") == [("no", ""), ("yes", "")]


def test_fifteen_classes_merge_the_sequences(make_tree):
    root = make_tree("Papiloma T1/1.png", "Papiloma T1C+/1.png", "_NORMAL T2/1.png")
    assert read(root, "label", name="brain-15") == [("Papiloma",), ("Papiloma",), ("_NORMAL",)]


def test_a_known_set_is_fetched_once(make_tree, monkeypatch, tmp_path):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / "cache"))
    root, asked = make_tree("yes/1.png", "no/1.png"), []
    catalogue.fetch("br35h", lambda handle: asked.append(handle) or str(root))
    assert Source(name="br35h").load().classes == ["no", "yes"]
    assert asked == ["ahmedhamada0/brain-tumor-detection/versions/12"]


def test_without_a_network_the_error_says_where_to_get_the_set():
    def offline(handle):
        raise ConnectionError

    with pytest.raises(FibonetError, match=r"kaggle.com/datasets/fernando2rad/.*--data.root"):
        catalogue.fetch("brain-44", offline)
