"""Each kind of layout, in several shapes and languages."""

import io
import json
import zipfile
from collections import Counter
from functools import cache

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from fibonet.data.manifests.ids import id_key, is_blank
from fibonet.data.manifests.source import Source
from fibonet.data.manifests.summary import understood
from fibonet.errors import FibonetError

THREE = ("glioma", "meningioma", "pituitary")
MASK = np.pad(np.full((8, 8), 255, np.uint8), 12)


@cache
def pixels(number):
    coarse = np.random.default_rng(number).integers(0, 256, (6, 6), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((32, 32), Image.Resampling.BICUBIC))


@pytest.fixture
def put(tmp_path):
    """Writes a picture, the numbered one or a new one, or a table's rows. Returns the root."""
    written = []

    def write(path, content=None, separator=","):
        file = tmp_path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        written.append(path)
        if isinstance(content, list):
            file.write_bytes(table_bytes(file.suffix, content, separator))
        elif isinstance(content, np.ndarray):
            Image.fromarray(content).save(file)
        else:
            Image.fromarray(pixels(1000 + len(written) if content is None else content)).save(file)
        return tmp_path

    return write


def table_bytes(suffix, rows, separator):
    if suffix == ".jsonl":
        return "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]).encode()
    if suffix != ".xlsx":
        return "\n".join(separator.join(map(str, row)) for row in rows).encode()

    def cell(value):
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    def relation(kind, target):
        kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        return f'<Relationships><Relationship Id="a" Type="{kind}" Target="{target}"/></Relationships>'

    cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("_rels/.rels", relation("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/workbook.xml", '<workbook><sheets><sheet name="a" r:id="a"/></sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/a.xml"))
        book.writestr("xl/worksheets/a.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
    return content.getvalue()


def load(root, **settings):
    return Source(str(root), **settings).load()


def counts(manifest):
    return dict(Counter(scan.label for scan in manifest.scans))


def patients(manifest):
    return len({scan.patient for scan in manifest.scans} - {""})


def fill(put, folders, count=8):
    for folder in folders:
        for number in range(count):
            root = put(f"{folder}/{number}.png")
    return root


@pytest.mark.parametrize(
    "folders",
    [
        ["Tumor/glioma", "Tumor/meningioma", "Normal"],
        ["数据/肿瘤/胶质瘤", "数据/肿瘤/脑膜瘤", "数据/正常"],
        ["set/krank/Eins", "set/krank/Zwei", "set/unauffällig"],
        ["Bénin/méningiome", "Bénin/hypophyse", "Malin/gliome", "Malin/métastase"],
        ["Tümör/Kötü/gliom", "Tümör/Kötü/metastaz", "Tümör/menenjiyom", "Sağlıklı"],
        ["1_Tumor/1_glioma", "1_Tumor/2_meningioma", "0_Normal"],
        ["Tumor/Grade 2", "Tumor/Grade 3", "Normal"],
        ["Tumor/Benign/meningioma", "Tumor/Benign/pituitary", "Tumor/Malignant/glioma", "Normal"],
    ],
)
def test_kinds_within_a_class_are_classes(put, folders):
    manifest = load(fill(put, folders))
    assert counts(manifest) == {folder.split("/")[-1]: 8 for folder in folders}
    assert not patients(manifest)


@pytest.mark.parametrize(
    ("folders", "classes", "people"),
    [
        (["glioma", "sin tumor/IXI", "sin tumor/Kaggle"], ["glioma", "sin tumor"], 0),
        (["glioma", "Normal/no_tumor"], ["Normal", "glioma"], 0),
        (["glioma/glioma_A", "glioma/glioma_B", "normal/C1"], ["glioma", "normal"], 3),
        (["a/a_part1", "a/a_part2", "b/b_part1"], ["a", "b"], 0),
        (["glioma_512", "meningioma_512", "normal_512"], ["glioma_512", "meningioma_512", "normal_512"], 0),
        (["axial/yes", "axial/no", "sagital/yes", "sagital/no"], ["no", "yes"], 0),
        (["Data Latih/a", "Data Latih/b", "Data Uji/test set/a"], ["a", "b"], 0),
    ],
)
def test_folders_that_are_no_classes(put, folders, classes, people):
    manifest = load(fill(put, folders))
    assert (manifest.classes, patients(manifest)) == (classes, people)


def test_several_big_subfolders_of_unknown_names_are_unclear(put):
    with pytest.raises(FibonetError, match="could be Guz, Zdrowy, or subfolders"):
        load(fill(put, [*(f"Guz/{name}" for name in "ABCDE"), "Zdrowy"]))


def test_plots_and_examples_are_no_class(put):
    for n in range(10):
        root = put(f"{THREE[n % 2]}/{n}.png", n)
    np.save(root / "glioma/10.npy", pixels(10))
    put("glioma/thumb.png"), put("Gráficos/loss.png"), put("Beispiele/1.png", 1)
    assert counts(load(root)) == {"glioma": 6, "meningioma": 5}


def test_kinds_below_translated_splits_keep_their_patients(put):
    for number, part in enumerate(("Treino", "Teste")):
        kinds = ["com tumor/glioma", "com tumor/hipófise", "sem tumor"]
        root = fill(put, [f"{part}/imagens/{kind}/P{number}{n}" for n, kind in enumerate(kinds)], 2)
    manifest = load(root)
    assert counts(manifest) == {"glioma": 4, "hipófise": 4, "sem tumor": 4}
    assert (patients(manifest), {scan.split for scan in manifest.scans}) == (6, {"train", "test"})
    assert (manifest.patients_from, manifest.patients_guessed) == ("the folder names", True)


def test_a_few_named_subfolders_in_every_class_are_unclear(put):
    root = fill(put, ["a/Silva", "a/Meier", "b/Lopez", "b/Kaya"])
    with pytest.raises(FibonetError, match=r"could be a, b, or .*Meier.*patient_folders"):
        load(root)
    manifest = load(root, patient_folders=True)
    assert (patients(manifest), manifest.patients_guessed) == (4, False)


@pytest.mark.parametrize(
    "versions",
    [
        ("orig", "aug0", "aug1"),
        ("lote1", "lote2"),
        ("原图", "翻转"),
        ("1", "2", "3"),
        ("Bilder",),
        [f"copia{n}" for n in range(6)],
    ],
)
def test_the_same_few_subfolders_are_no_patients(put, versions):
    manifest = load(fill(put, [f"{label}/{version}" for label in THREE[:2] for version in versions]))
    assert counts(manifest) == dict.fromkeys(THREE[:2], 8 * len(versions))
    assert not (patients(manifest) or manifest.patients_from)


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ("Raw/{c}", "Augmented/{c}"),
        ("veri/A/{c}", "veri/B/{c}"),
        ("{c}", "mehr Bilder/{c}"),
        ("{c}", "{c}_aug"),
        ("train/uno/{c}", "train/dos/{c}"),
        ("um/{c}", "dois/512 {c}s"),
        ("Originais/{c}", "Aumentadas"),
    ],
)
def test_an_augmented_version_is_passed_over(put, original, copy):
    for n in range(9):
        root = put(f"{original.format(c=THREE[n % 3])}/{n}.png", n)
        for turns in (1, 2):
            put(f"{copy.format(c=THREE[n % 3])}/{turns}{n}.png", np.rot90(pixels(n), turns))
    manifest = load(root)
    assert counts(manifest) == dict.fromkeys(THREE, 3)
    assert "copies of other scans" in manifest.notes[0]


def test_two_sources_of_the_same_classes_are_unclear(put):
    with pytest.raises(FibonetError, match="share the subfolders glioma"):
        load(fill(put, [f"{site}/{label}" for site in ("Porto", "Braga") for label in THREE]))


@pytest.mark.parametrize("table", [None, "manifest.csv", "Liste.xlsx"])
@pytest.mark.parametrize(
    ("again", "mask"),
    [
        ("segmentation/images/s{n}.png", "segmentation/masks/s{n}.png"),
        ("分割/图像/s{n}.bmp", "分割/掩膜/s{n}.png"),
        ("Umrisse/b{n}.png", "Umrisse/b{n}_gt.png"),
    ],
)
def test_scans_that_come_again_for_segmentation_count_once(put, table, again, mask):
    rows = [("path", "label")]
    for n, label in enumerate(["glioma", "meningioma", "normal"] * 3):
        files = {f"classification/{label}/s{n}.png": n}
        files |= {again.format(n=n): n, mask.format(n=n): MASK} if label != "normal" else {}
        for path, content in files.items():
            root = put(path, content)
            rows.append((path, label))
    manifest = load(put(table, rows) if table else root)
    assert counts(manifest) == {"glioma": 3, "meningioma": 3, "normal": 3}
    assert {scan.mask for scan in manifest.scans} == {"", *(mask.format(n=n) for n in (0, 1, 3, 4, 6, 7))}


@pytest.mark.parametrize("rows", ["", "files", "folders"])
@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("{c}/{n}.png", "{c}/{n}_mask.png"),
        ("{c}/{n}.png", "{c}/{n}-máscara.jpg"),
        ("{c}/Bild{n}.png", "{c}/Maske{n}.png"),
        ("{c}/{n}.jpg", "{c}/{n}.png"),
        ("{c}/görüntü/{n}.png", "{c}/etiket/{n}.png"),
    ],
)
def test_masks_are_known_by_their_pixels(put, rows, scan, mask):
    pairs = {scan.format(c=c, n=n): mask.format(c=c, n=n) for c in "ab" for n in range(3)}
    for scan_path, mask_path in pairs.items():
        put(scan_path)
        root = put(mask_path, MASK)
    if rows:
        paths = [*pairs, *pairs.values()] if rows == "files" else "ab"
        put("manifest.csv", [("path", "label"), *((path, path[0]) for path in paths)])
    assert {scan.path: scan.mask for scan in load(root).scans} == pairs


def test_a_scan_with_white_margins_is_no_mask(put):
    fill(put, ["a"], 3)
    for n in range(3):
        root = put(f"b/{n}.png", np.pad(pixels(n) // 4, ((0, 0), (6, 6)), constant_values=255))
    assert counts(load(root)) == {"a": 3, "b": 3}


@pytest.mark.parametrize("previews", ["previews/{n}.png", "{n}.png", "Vorschau/glioma/{n}.jpg"])
def test_files_with_their_own_labels_outweigh_pictures(put, previews):
    for n in range(4):
        root = put(previews.format(n=n))
        fields = {"image": pixels(n), "tumorMask": MASK, "label": 1 + n % 2, "PID": f"10{n}"}
        savemat(root / f"{n}.mat", {"cjdata": fields})
    manifest = load(root)
    assert (counts(manifest), patients(manifest)) == ({"meningioma": 2, "glioma": 2}, 4)
    assert manifest.patients_from == "the .mat files"


@pytest.mark.parametrize(
    ("table", "header", "key", "path"),
    [
        ("labels.csv", ("id", "label"), "img_{n}", "images/img_{n}.jpg"),
        ("train/metadata.jsonl", ("file_name", "label"), "{n}.png", "train/{n}.png"),
        ("meta/rótulos.xlsx", ("Arquivo", "Diagnóstico"), "{n}.dcm", "dados/imagens/{n}.png"),
        ("表.tsv", ("甲", "乙"), "/kaggle/input/set/图/{n}.png", "图/{n}.png"),
        ("a/b/Befunde.csv", ("Nr", "Art"), "{n}.0", "a/b/Bilder/{n:05}.png"),
        ("cohort.xlsx", ("Hasta No", "Tanı"), "{n}", "veri/Hasta_{n:03}/T1/1.png"),
        ("cohort.csv", ("sujet", "lésion"), "S{n}", "coupes/S{n}_coupe_4.png"),
        ("list.txt", None, "lot{half}\\{n}.png", "lot{half}/{n}.png"),
        ("labels.csv", ("name", "kind"), "{n}.png", "part{half}/{n}.png"),
        ("cases.csv", ("ID", "diagnosis"), "UCSF-PDGM-{n:03}", "v5_UCSF_PDGM_{n:04}_nifti/1.png"),
        ("export.csv", ("image", "choice"), "/data/upload/17/s{n}.png", "images/s{n}.png"),
    ],
)
def test_a_table_names_its_scans_in_any_way(put, table, header, key, path):
    rows, expected = [header] if header else [], {}
    for n in range(1, 10):
        root = put(path.format(n=n, half=n // 5))
        rows.append((key.format(n=n, half=n // 5), THREE[n % 3]))
        expected[path.format(n=n, half=n // 5)] = THREE[n % 3]
    put(table, rows, "\t" if table.endswith(".tsv") else ";")
    for settings in ({}, {"table": table}, {"table": str(root / table)}):
        assert {scan.path: scan.label for scan in load(root, **settings).scans} == expected
    if "meta/" not in table:
        assert counts(load(root / table)) == dict.fromkeys(THREE, 3)


@pytest.mark.parametrize(
    ("table", "names", "yes", "no"),
    [
        ("_classes.csv", THREE, " 1", " 0"),
        ("one.jsonl", [f"label_{label}" for label in THREE], True, False),
        ("eins.xlsx", THREE, 1.0, 0.0),
        ("uno.csv", THREE, "VERDADERO", "FALSO"),
        ("ticks.csv", THREE, "x", ""),
    ],
)
def test_one_hot_columns(put, table, names, yes, no):
    rows = [("Datei", "männlich", *names)]
    for n in range(13):
        put(f"train/{n}.png")
        rows.append((f"{n}.png", n % 2, *(yes if n % 3 == place and n < 12 else no for place in range(3))))
    manifest = load(put(f"train/{table}", rows))
    assert counts(manifest) == dict.fromkeys(THREE, 4)
    assert "1 file(s) without a label" in manifest.notes[0]


def test_a_competition_with_a_template_for_answers(put):
    fill(put, [f"train/{n:05}/{sequence}" for n in range(1, 7) for sequence in ("T1w", "FLAIR")], 7)
    fill(put, ["test/00007/T1w", "test/00008/T1w"], 1)
    put("etiquetas.csv", [("ID", "MGMT"), *((n, n % 2) for n in range(1, 7))])
    manifest = load(put("ejemplo.csv", [("ID", "MGMT"), ("00007", 0), ("00008", 0)]))
    assert (counts(manifest), patients(manifest)) == ({"0": 42, "1": 42}, 6)
    assert manifest.patients_from == "the column 'ID' of etiquetas.csv" and not manifest.patients_guessed


@pytest.mark.parametrize("table", ["{part}.csv", "{part}/metadata.csv"])
def test_each_part_has_its_table(put, table):
    for part, labels in (("train", "abab"), ("test", "bbaa")):
        fill(put, [part], 4)
        root = put(table.format(part=part), [("id", "label"), *enumerate(labels)])
    scans = load(root).scans
    assert "".join(scan.label for scan in scans) == "bbaaabab"
    assert [scan.split for scan in scans] == ["test"] * 4 + ["train"] * 4


def test_other_columns_tell_files_of_one_name_apart(put):
    fill(put, [f"P{n}" for n in range(4)], 3)
    rows = [(f"{n}.png", f"P{patient}", "ab"[n > 0]) for patient in range(4) for n in range(3)]
    manifest = load(put("t.csv", [("file", "patient", "label"), *rows]))
    assert (counts(manifest), patients(manifest)) == ({"a": 4, "b": 8}, 4)
    with pytest.raises(FibonetError, match=r"line 2: 0.png could be P0/0.png or P1/0.png"):
        load(put("t.csv", [("file", "label"), *((row[0], row[2]) for row in rows)]))


@pytest.mark.parametrize("settings", [{}, {"table": "cases.xlsx"}])
def test_one_table_gives_the_patients_and_another_their_labels(put, settings):
    fill(put, ["scans"], 8)
    put("files.csv", [("file", "id_pasien"), *((f"{n}.png", n // 2) for n in range(8))])
    root = put("cases.xlsx", [("Номер пациента", "diagnosis"), *((n, THREE[n // 2]) for n in range(4))])
    manifest = load(root, **settings)
    assert [scan.label for scan in manifest.scans] == ["glioma"] * 4 + ["meningioma"] * 4
    assert patients(manifest) == 4 and "cases.xlsx" in manifest.labels_from


def test_a_table_groups_a_few_folders_that_are_named_by_words(put):
    fill(put, names := ["Rossi", "Verdi", "Neri", "Gallo"], 1)
    root = put("t.csv", [("cognome", "diagnosi"), *((name, THREE[n % 2]) for n, name in enumerate(names))])
    assert (counts(load(root)), patients(load(root))) == ({"glioma": 2, "meningioma": 2}, 4)


def test_a_name_in_a_table_means_the_original(put):
    fill(put, ["raw", "augmented"], 4)
    manifest = load(put("t.csv", [("file", "label"), *((f"{n}.png", "ab"[n % 2]) for n in range(4))]))
    assert [scan.path for scan in manifest.scans] == [f"raw/{n}.png" for n in range(4)]


def test_a_manifest_of_checksums_leaves_the_labels_to_the_folders(put):
    fill(put, "ab", 2)
    rows = [(f"{label}/{n}.png", f"{label}{n}f") for label in "ab" for n in range(2)]
    assert counts(load(put("manifest.csv", [("path", "md5"), *rows]))) == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1251", ["Глиома", "норма"]), ("gbk", ["胶质瘤", "脑膜瘤"]), ("cp1252", ["não", "hipófise"])],
)
def test_a_table_in_a_code_page_of_windows(put, encoding, labels):
    root = fill(put, ["x"], 2)
    (root / "t.csv").write_text("file;label\nx/0.png;{}\nx/1.png;{}".format(*labels), encoding)
    assert [scan.label for scan in load(root / "t.csv").scans] == labels


def test_an_image_column_of_hugging_face(put):
    fill(put, ["x"], 2)
    rows = [({"path": f"x/{n}.png", "bytes": None}, n) for n in range(2)]
    assert load(put("t.jsonl", [("image", "label"), *rows])).classes == ["0", "1"]


def test_row_numbers_are_not_the_key(put):
    fill(put, ["images"], 6)
    root = put("t.csv", [("", "id", "y"), *((n, 5 - n, "ab"[n > 1]) for n in range(6))])
    assert [scan.label for scan in load(root).scans] == list("bbbbaa")


def test_a_cohort_with_several_possible_labels(put):
    fill(put, [f"TCGA_XX_{n:04}_2000" for n in range(8)], 2)
    rows = [(f"TCGA_XX_{n:04}", 1 + n % 3, ["2", "3.0", "2.0", "3"][n % 4] if n else "") for n in range(8)]
    root = put("data.csv", [("Patient", "type", "grade"), *rows])
    with pytest.raises(FibonetError, match=r"data.csv.* type \(1, 2, 3\), grade \(2, 3\).*label_column"):
        load(root)
    with pytest.raises(FibonetError, match=r"no column 'stage'.*Patient, type, grade"):
        load(root, label_column="stage")
    with pytest.raises(FibonetError, match=r"seem to be patients.*--data.table"):
        load(root, table="none")
    assert understood(load(root, label_column="Grade"))[:5] == [
        "14 scans in 2 classes: 2 (6), 3 (8).",
        "Labels: from 'grade' in data.csv, matched by 'Patient'.",
        "Patients: 7, from the column 'Patient' of data.csv.",
        "Masks: none.",
        "Passed over 2 file(s) of 1 patient(s) without a label in data.csv: "
        "TCGA_XX_0000_2000/0.png, TCGA_XX_0000_2000/1.png.",
    ]


def test_volumes_in_a_table_keep_their_masks(put, tmp_path):
    for n in range(4):
        (tmp_path / f"case{n}").mkdir()
        for name, image in (("t1", pixels(n)), ("seg", MASK)):
            voxels = np.stack([image] * 2, axis=-1)
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / f"case{n}/{name}.nii")
    manifest = load(put("t.csv", [("case", "grade"), *((f"case{n}", n % 2) for n in range(4))]))
    assert counts(manifest) == {"0": 4, "1": 4}
    assert all(scan.mask == scan.path.replace("t1", "seg") for scan in manifest.scans)


def test_class_folders_beside_a_table(put):
    paths = [f"{label}/{label}{n}.png" for label in ("yes", "no") for n in range(4)]
    for path in paths:
        put(path)
    put("classes.csv", [("class", "count"), ("yes", 4), ("no", 4)])
    root = put("t.csv", [("file", "Paciente", "x"), *((path, n // 2, n % 2) for n, path in enumerate(paths))])
    assert (counts(load(root)), patients(load(root))) == ({"yes": 4, "no": 4}, 4)

    put("t.csv", [("file", "label"), *((path, THREE[n % 2]) for n, path in enumerate(paths))])
    with pytest.raises(FibonetError, match=r"folders \(no, yes\) or the column 'label'.*--data.table none"):
        load(root)
    assert load(root, table="none").classes == ["no", "yes"]
    assert load(root, label_column="label").classes == ["glioma", "meningioma"]


def test_class_folders_within_patient_folders(put):
    manifest = load(fill(put, [f"P{n}/{THREE[n % 2]}" for n in range(4)], 1))
    assert (counts(manifest), patients(manifest)) == ({"glioma": 2, "meningioma": 2}, 4)


@pytest.mark.parametrize("name", ["Paciente {n}", "{n}17", "Meier {letter}"])
def test_patient_folders_are_no_classes(put, name):
    root = fill(put, [name.format(n=n, letter=letter) for n, letter in enumerate("ABCDEFGHIJ")], 1)
    with pytest.raises(FibonetError, match="seem to be patients"):
        load(root)
    assert len(load(root, patient_folders=False).classes) == 10


def test_a_table_of_files_outweighs_folders_that_are_no_diagnoses(put):
    names = ["Silva", "Meier", "Kaya", "Li"]
    fill(put, names, 2)
    rows = [(f"{name}/{n}.png", THREE[place % 2]) for place, name in enumerate(names) for n in range(2)]
    assert counts(load(put("t.csv", [("file", "label"), *rows]))) == {"glioma": 4, "meningioma": 4}


def test_numbered_classes_are_no_patients(put):
    assert len(load(fill(put, map(str, range(10)), 1)).classes) == 10


def test_ids_as_spreadsheets_mangle_them(put):
    spellings = ["173", "173.0", "00173", "1.73E+02", "173,0", "'0173"]
    errors = ["#DIV/0!", "#REF!", "#¡VALOR!", "#WERT!", "#NV", "#N/D", "#¿NOMBRE?", "#SAYI/0!"]
    assert set(map(id_key, spellings)) == {"173"} and all(map(is_blank, errors))
    assert {id_key(f"100{mark}173") for mark in ",\xa0'"} == {"100173"}
    distinct = ["1", "1.1", "1.10", "1.000", "1E3", "1000", "#1", "P1", "P01"]
    assert len(set(map(id_key, distinct))) == len(distinct) and not any(map(is_blank, distinct))

    cells = [*spellings, *errors]
    fill(put, ["x"], len(cells))
    rows = [(f"x/{n}.png", "2.0" if n % 2 else "2", cell) for n, cell in enumerate(cells)]
    manifest = load(put("manifest.csv", [("path", "label", "patient"), *rows], ";"))
    assert manifest.classes == ["2"]
    assert Counter(scan.patient for scan in manifest.scans) == {"173": 6, "": 8}


def test_distinct_ids_keep_their_own_labels(put):
    root = fill(put, ["7", "007", "8", "9"], 1)
    put("t.csv", [("id", "label"), ("7", "a"), ("007", "b"), ("8", "a"), ("9.0", "b")])
    manifest = load(root, table="t.csv")
    assert [scan.label for scan in manifest.scans] == list("baab")
    put("t.csv", [("id", "label"), ("7", "a"), ("7", "b"), ("8", "a"), ("9", "b")])
    with pytest.raises(FibonetError, match=r"line 3: 7/0.png is listed twice"):
        load(root, table="t.csv")
    put("t.csv", [("id", "label"), ("7.0", "a"), ("8", "a"), ("9", "b")])
    with pytest.raises(FibonetError, match=r"7\.0 could be 007 or 7"):
        load(root, table="t.csv")


@pytest.mark.parametrize("name", ["t.xlsx", "t.jsonl", "t.csv"])
def test_a_damaged_table_is_named(put, name):
    root = put("1.png")
    (root / name).write_bytes(b"PK\x03\x04 [")
    with pytest.raises(FibonetError, match=name):
        load(root, table=name)


def test_version_1_keeps_its_paths_and_labels(put):
    root = fill(put, ["a/Tumor/glioma", "a/Tumor/meningioma", "a/Normal"], 2) / "a"
    put("a/t.csv", [("file", "label"), *((f"Normal/{n}.png", "ab"[n]) for n in range(2))])
    assert counts(load(root, version=1)) == {"Tumor": 4, "Normal": 2}
    assert len(Source(str(root), version=1).load_as_new().classes) == 3

    put("b/1.png"), put("b/1_mask.png", MASK), put("b/2.png")
    rows = [("1.png", "2.0"), ("1_mask.png", "2"), ("2.png", "#REF!")]
    root = put("b/manifest.csv", [("path", "label"), *rows]) / "b"
    assert [(scan.path, scan.label) for scan in load(root, version=1).scans] == rows


def test_many_classes_are_summed_up(put):
    root = fill(put, [f"type {letter}" for letter in "abcdefghijkl"], 1)
    assert understood(load(root))[0].endswith("type c (1), ..., type j (1), type k (1), type l (1).")
