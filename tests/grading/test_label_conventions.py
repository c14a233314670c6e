import json

import nibabel
import numpy as np
import pytest
from scipy.ndimage import find_objects

import fibonet
from fibonet.cli.main import main
from fibonet.errors import FibonetError

# The numbers of necrosis, oedema, non-enhancing tumour, enhancing tumour and the resection cavity.
NUMBERS = {
    2015: (1, 2, 3, 4, 0),
    2017: (1, 2, 1, 4, 0),
    2023: (1, 2, 1, 3, 0),
    2024: (1, 2, 1, 3, 4),
    "ped2024": (3, 4, 2, 1, 0),
    "decathlon": (2, 1, 2, 3, 0),
}
DECATHLON = {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"}
NNUNET = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}


def tissues(seed=0):
    """A glioblastoma in the order of `NUMBERS`, from 1, with a cavity that reaches slices of its own."""
    x, y, z = np.ogrid[-16:16, -16:16, -16:20]
    radius = np.sqrt(x**2 + y**2 + z**2)
    volume = np.zeros(radius.shape, np.uint8)
    volume[radius < 11 + seed / 8] = 2
    volume[(radius < 9) & (x > 3)] = 3
    volume[radius < 7] = 4
    volume[radius < 4.5] = 1
    volume[12:20, 12:20, 24:35] = 5
    return volume


def expected(volume, convention):
    necrosis, oedema, non_enhancing, enhancing = (int((volume == n).sum()) for n in (1, 2, 3, 4))
    if convention not in (2015, "ped2024"):
        necrosis, non_enhancing = necrosis + non_enhancing, 0
    voxels = [necrosis, oedema, non_enhancing, enhancing]
    slices = len(set(np.nonzero(np.isin(volume, (1, 2, 3, 4)))[2]))
    return [value for count in voxels for value in (count / slices, count / sum(voxels))]


def save(file, convention, volume=None):
    volume = tissues() if volume is None else volume
    file.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.uint8([0, *NUMBERS[convention]])[volume], np.eye(4)), file)
    return file


def renamed(root, convention, count):
    for number in range(count):
        save(root / f"labels/case{number:02}.nii", convention, tissues(number))
    return root


def assert_read_as(convention, root, **options):
    cases = fibonet.descriptors(root, **options)
    assert cases.convention == convention
    np.testing.assert_allclose(cases.features[0], expected(tissues(), convention))


@pytest.mark.parametrize(
    ("name", "convention"),
    [
        ("labelsTr/BRATS_001.nii.gz", "decathlon"),
        ("Task01_BrainTumour/labelsTr/a.nii", "decathlon"),
        ("BraTS-PED-00001-000/seg.nii", "ped2024"),
        ("BraTS2024-PED/a/seg.nii", "ped2024"),
        ("ASNR-MICCAI-BraTS2023-PED-Challenge-TrainingData/a/seg.nii", 2023),
        ("BraTS-GLI-00005-100/seg.nii", 2024),
        ("a/BraTS-GLI-00005-100-seg.nii", 2024),
        ("BraTS2024-BraTS-GLI/a/seg.nii", 2024),
        ("BraTS-MET-00001-000/seg.nii", 2024),
        ("BraTS-MET-00001-000/seg.nii", 2023),
        ("BraTS-MEN-00004-000/seg.nii", 2023),
        ("BraTS-SSA-00002-000/seg.nii", 2023),
        ("BraTS-GoAT-00000/seg.nii", 2023),
        ("labelsTr/BraTS2021_00000.nii", "decathlon"),
    ],
)
def test_names_tell_the_convention(tmp_path, name, convention):
    save(tmp_path / name, convention)
    assert_read_as(convention, tmp_path)


@pytest.mark.parametrize(
    ("labels", "convention"),
    [
        (DECATHLON, "decathlon"),
        (NNUNET, "decathlon"),
        (NNUNET | {"tumor core": [1, 3]}, 2023),
        ({"background": 0, "NETC": 1, "SNFH": 2, "ET": 3, "RC": 4}, 2024),
        ({"ET": 1, "NET": 2, "CC": 3, "ED": 4, "ignore": 5}, "ped2024"),
    ],
)
def test_a_dataset_json_wins_over_names(tmp_path, labels, convention):
    file = save(tmp_path / "labelsTr/BraTS-GLI-00000-000.nii", convention)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    for root in (tmp_path, file.parent, file):
        assert_read_as(convention, root)


@pytest.mark.parametrize(
    "text", ['{"labels": {"1": "liver", "2": "cancer"}}', '{"labels": [1]}', '{"labels": {"a": null}}', "{"]
)
def test_a_foreign_or_damaged_dataset_json_needs_the_flag(tmp_path, text):
    (renamed(tmp_path, 2017, 1) / "dataset.json").write_text(text)
    with pytest.raises(FibonetError, match=r"dataset\.json.*--labels"):
        fibonet.descriptors(tmp_path)
    assert_read_as(2017, tmp_path, labels=2017)


@pytest.mark.parametrize(
    ("convention", "count"), [(2015, 1), (2017, 1), (2023, 10), ("decathlon", 1), ("decathlon", 10)]
)
def test_anatomy_tells_renamed_cases(tmp_path, convention, count):
    assert_read_as(convention, renamed(tmp_path, convention, count))


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("convention", [2024, "ped2024"])
def test_renamed_cases_of_2024_are_refused(tmp_path, convention, count):
    with pytest.raises(FibonetError, match=r"case00.*resection cavity.*--labels"):
        fibonet.descriptors(renamed(tmp_path, convention, count))


def test_a_year_in_a_folders_name_is_no_evidence(tmp_path):
    with pytest.raises(FibonetError, match="resection cavity"):
        fibonet.descriptors(renamed(tmp_path / "brats2015_project", 2024, 1))


def test_a_cavity_is_not_taken_for_the_enhancing_tumour_of_2017(tmp_path):
    operated = np.uint8([0, 5, 2, 5, 5, 5])[tissues()]
    with pytest.raises(FibonetError, match="resection cavity"):
        fibonet.descriptors(save(tmp_path / "a_seg.nii", 2024, operated))


@pytest.mark.parametrize(
    ("flag", "convention"),
    [
        *((key, key) for key in NUMBERS),
        (2012, 2015),
        (2016, 2015),
        (2022, 2017),
        ("PED-2023", 2023),
        ("nnU-Net", "decathlon"),
    ],
)
def test_the_flag_names_every_convention(tmp_path, flag, convention):
    root, table = renamed(tmp_path / "in", convention, 1), tmp_path / "features.csv"
    assert main(["descriptors", str(root), "--labels", str(flag), "--output", str(table)]) == 0
    np.testing.assert_allclose(fibonet.descriptors(table).features[0], expected(tissues(), convention))


@pytest.mark.parametrize("flag", [0, 2011, 2031, "ped"])
def test_an_unknown_flag(tmp_path, flag):
    with pytest.raises(FibonetError, match="Give a BraTS year"):
        fibonet.descriptors(tmp_path, labels=flag)


def test_children_without_a_four_fit_two_years(tmp_path):
    save(tmp_path / "BraTS-PED-00000-000-seg.nii", 2023)
    with pytest.raises(FibonetError, match="--labels 2023 or ped2024"):
        fibonet.descriptors(tmp_path)
    for number in range(1, 30):
        save(tmp_path / f"BraTS-PED-{number:05}-000-seg.nii", 2023)
    assert_read_as(2023, tmp_path)


def test_anatomy_vetoes_a_name_and_warns_of_a_flag(tmp_path, caplog):
    file = save(tmp_path / "BraTS-GLI-00000-000-seg.nii", "decathlon")
    with pytest.raises(FibonetError, match="oedema would then lie inside"):
        fibonet.descriptors(file)
    assert fibonet.descriptors(file, labels=2023).convention == 2023
    assert "oedema lies inside the core in BraTS-GLI-00000-000" in caplog.text


def test_visits_before_and_after_treatment_make_one_set(tmp_path):
    save(tmp_path / "BraTS-GLI-00000-000/seg.nii", 2023)
    save(tmp_path / "BraTS-GLI-00000-100/seg.nii", 2024)
    assert_read_as(2024, tmp_path)


def test_mixed_sets_are_refused(tmp_path):
    save(tmp_path / "named/BRATS_001/seg.nii", "decathlon")
    save(tmp_path / "named/BraTS-GLI-00000-000/seg.nii", 2023)
    with pytest.raises(FibonetError, match="different ways"):
        fibonet.descriptors(tmp_path / "named")
    save(renamed(tmp_path / "renamed", 2017, 3) / "labels/other.nii", 2023)
    with pytest.raises(FibonetError, match="Neither names nor anatomy"):
        fibonet.descriptors(tmp_path / "renamed")


def test_a_cavity_alone_has_no_features(tmp_path):
    with pytest.raises(FibonetError, match="only a resection cavity"):
        fibonet.descriptors(save(tmp_path / "a_seg.nii", 2024, 5 * (tissues() == 5)), labels=2024)


def test_a_runs_convention_does_not_decide_for_other_volumes(tmp_path):
    for number in range(12):
        save(tmp_path / f"in/{('HGG', 'LGG')[number % 2]}/c{number}_seg.nii", 2023, tissues(number))
    data = {"root": tmp_path / "in", "labels": "ped2023", "folds": 2, "repeats": 1}
    run = fibonet.grade(data=data, rivals=False).folder
    assert fibonet.grade(run / "config.yaml").metrics["grading"]["labels"] == 2023

    with pytest.raises(FibonetError, match="--labels"):
        fibonet.predict(run, save(tmp_path / "doubtful/a_seg.nii", 2023))
    same = [save(tmp_path / f"other/{n}_seg.nii", key) for n, key in enumerate((2017, "decathlon"))]
    np.testing.assert_array_equal(*fibonet.predict(run, same).probabilities)


@pytest.mark.parametrize(
    ("folder", "numbers", "convention"),
    [
        ("brats-2015", (1, 2, 3, 4), 2015),
        ("brats-2018", (1, 2, 0, 4), 2017),
        ("brats-2018", (1, 2, 0, 3), 2023),
        ("brats-2018", (2, 1, 0, 3), "decathlon"),
        ("brats-2018", (4, 2, 0, 3), None),
        ("brats-2018", (3, 2, 0, 1), None),
        ("brats-2015", (3, 4, 2, 1), None),
    ],
)
def test_real_cases_renumbered_and_renamed(real_data, tmp_path, folder, numbers, convention):
    files = sorted(file for file in (real_data / folder).rglob("*.nii.gz") if "t1ce" not in file.name)
    for number, file in enumerate(files):
        image = nibabel.load(file)
        volume = np.uint8([0, *numbers])[np.asarray(image.dataobj, np.uint8)]
        (box,) = find_objects(np.sign(volume))
        nibabel.save(nibabel.Nifti1Image(volume[box], image.affine), tmp_path / f"c{number}_seg.nii")
    if convention:
        assert fibonet.descriptors(tmp_path).convention == convention
    else:
        with pytest.raises(FibonetError, match="Neither names nor anatomy"):
            fibonet.descriptors(tmp_path)
