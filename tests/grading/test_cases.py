import nibabel
import numpy as np
import pytest
import SimpleITK

import fibonet
from fibonet.cli.main import main
from fibonet.errors import FibonetError
from fibonet.grading.cases import load_cases


def tumour(labels=(1, 2, 4), seed=0):
    """Axes (x, y, z), with tumour in 7 axial slices. The first label is innermost, the second outermost."""
    core, oedema, *between = labels
    volume = np.zeros((20, 18, 10), np.int16)
    volume[2 : 15 + seed, 3:14, 1:8] = oedema
    for depth, label in enumerate([*between, core], 1):
        volume[2 + depth : 15 - depth, 3 + depth : 14 - depth, 1 + depth : 8 - depth] = label
    return volume


SCAN = np.random.RandomState(0).randint(900, size=(20, 18, 10)).astype(np.int16)
BRAIN = (SCAN > 300).astype(np.int16)


def counted(volume, labels, axis=2):
    voxels = [int((volume == label).sum()) for label in labels]
    slices = sum(plane.any() for plane in np.moveaxis(volume, axis, 0))
    return [value for count in voxels for value in (count / slices, count / sum(voxels))]


def write(root, files):
    for name, volume in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".mha"):
            SimpleITK.WriteImage(SimpleITK.GetImageFromArray(volume.T), root / name)
        else:
            nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), root / name)
    return root


VSD = "VSD.Brain_3more.XX.O.OT.54517", "VSD.Brain.XX.O.MR_T1c.54514"
LAYOUTS = {
    2015: (
        "brats_2013_pat0001_1",
        (1, 2, 3, 4),
        "HGG/{c}/" + f"{VSD[0]}/{VSD[0]}.mha",
        "HGG/{c}/" + f"{VSD[1]}/{VSD[1]}.mha",
    ),
    2018: ("Brats18_TCIA02_370_1", (1, 2, -1, 4), "hgg/{c}/{c}_seg.nii.gz", "hgg/{c}/{c}_t1ce.nii.gz"),
    2020: ("BraTS20_Training_355", (1, 2, -1, 4), "all/{c}/W39_1998.09.19_Segm.nii", "all/{c}/{c}_flair.nii"),
    2021: ("BraTS2021_00000", (1, 2, -1, 4), "{c}_seg.nii.gz", "{c}_t2.nii.gz"),
    2023: ("BraTS-GLI-00000-000", (1, 2, -1, 3), "{c}/{c}-seg.nii/00000_final_seg.nii", "{c}/{c}-t1c.nii.gz"),
    0: ("mine", (1, 2, -1, 4), "{c}/b.nii.gz", "{c}/a.nii.gz"),
}


@pytest.mark.parametrize("year", LAYOUTS)
def test_each_years_layout(tmp_path, year):
    case, labels, mask, scan = LAYOUTS[year]
    volume, mask = tumour([label for label in labels if label > 0]), mask.format(c=case)
    write(tmp_path, {mask: volume, scan.format(c=case): SCAN})
    if year in (0, 2018):
        write(tmp_path, {f"{mask.rpartition('/')[0]}/brainmask.nii.gz": BRAIN})
    if year == 2020:
        (tmp_path / "all/name_mapping.csv").write_text(
            f"Grade,BraTS_2019_subject_ID,BraTS_2020_subject_ID\nHGG,NA,{case}\n"
        )
    cases = fibonet.descriptors(tmp_path)
    assert (cases.names, cases.grades) == ([case], ["HGG" if year in (2015, 2018, 2020) else ""])
    np.testing.assert_allclose(cases.features[0], counted(volume, labels))


def test_the_axial_axis_comes_from_the_header(tmp_path):
    affine = np.eye(4)[:, [2, 0, 1, 3]]
    nibabel.save(
        nibabel.Nifti1Image(tumour().transpose(2, 0, 1).astype(np.float32), affine), tmp_path / "a_seg.nii"
    )
    np.testing.assert_allclose(
        fibonet.descriptors(tmp_path / "a_seg.nii").features[0], counted(tumour(), (1, 2, -1, 4))
    )


def test_the_convention_is_settled_over_the_set(tmp_path):
    write(tmp_path, {"a/seg.nii": tumour((1, 2, 3))})
    with pytest.raises(FibonetError, match=r"case a .*3 could be non-enhancing.*--labels"):
        load_cases(tmp_path)
    assert load_cases(tmp_path, 2023).features[0, 6] > 0
    cases = load_cases(write(tmp_path, {"b/seg.nii": tumour((1, 2, 3, 4))}))
    assert (cases.convention, cases.features[0, 6]) == (2015, 0)


@pytest.mark.parametrize(
    ("name", "volume", "message"),
    [
        ("x_seg.nii.gz", 0 * SCAN, "is empty"),
        ("x_seg.nii.gz", tumour((1, 7)), "unknown label 7"),
        ("x_seg.nii.gz", SCAN, "it is a scan"),
        ("x_mask.nii.gz", BRAIN, "brain mask"),
        ("x_t1.nii.gz", SCAN, "only scans"),
        ("x_seg.nii.gz", np.stack([tumour()] * 2, axis=3), "not a single 3D volume"),
    ],
)
def test_errors_name_the_case(tmp_path, name, volume, message, capsys):
    write(tmp_path, {"good/good_seg.nii.gz": tumour(), f"case7/{name}": volume})
    assert main(["descriptors", str(tmp_path), "--output", "out.csv"]) == 1
    error = capsys.readouterr().err
    assert "case case7" in error and message in error


def test_visits_and_copies_share_a_group(tmp_path):
    seeds = {
        "BraTS-GLI-00001-000": 0,
        "BraTS-GLI-00001-001": 1,
        "BraTS-GLI-00002-000": 2,
        "BraTS-GLI-00003-000": 2,
    }
    write(tmp_path, {f"{name}/{name}-seg.nii.gz": tumour((1, 2, 3), seed) for name, seed in seeds.items()})
    assert load_cases(tmp_path).groups == [0, 0, 1, 1]


def test_tables_as_a_spreadsheet_saves_them(tmp_path):
    cases = fibonet.descriptors(
        write(tmp_path / "in", {"=a/seg.nii": tumour(), "b/seg.nii": tumour(seed=1)}), tmp_path / "f.csv"
    )
    text = (tmp_path / "f.csv").read_text().replace(",", ";").replace(".", ",").upper()
    (tmp_path / "saved.csv").write_text(f"My features\n\n{text};;;\n", "utf-16")
    (tmp_path / "grades.csv").write_text("Case\tGrade\n=A\thigh grade\nb\tlgg\nc\t\n")
    again = load_cases(tmp_path / "saved.csv", grades=tmp_path / "grades.csv")
    np.testing.assert_array_equal(again.features, cases.features)
    assert (again.names, again.grades) == (["=A", "B"], ["HGG", "LGG"])


@pytest.mark.parametrize(("folder", "labels"), [("brats-2018", (1, 2, -1, 4)), ("brats-2015", (1, 2, 3, 4))])
def test_real_features_against_a_direct_count(real_data, folder, labels):
    cases = fibonet.descriptors(real_data / folder)
    files = {
        file.parent.name: file for file in (real_data / folder).rglob("*.nii.gz") if "t1ce" not in file.name
    }
    assert set(cases.names) == set(files)
    for name, features in zip(cases.names, cases.features, strict=True):
        volume = np.asarray(nibabel.as_closest_canonical(nibabel.load(files[name])).dataobj)
        np.testing.assert_allclose(features, counted(volume, labels))


def test_a_folder_of_masks_beside_one_of_images(tmp_path):
    files = {f"masks/c{n}.nii": tumour(seed=n) for n in range(3)} | {"images/c0.nii": SCAN}
    assert load_cases(write(tmp_path, files)).names == ["c0", "c1", "c2"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x/x_seg.nii": tumour(), "x/x_seg_corrected.nii": tumour(seed=1)}, "could each be"),
        ({"x/x_seg.nii": np.int16(tumour() == 1)}, "has one label"),
        ({"BraTS-GLI-00001-000/seg.nii": tumour((1, 2, 3, 4))}, "has the label 4"),
    ],
)
def test_sets_that_would_be_misread(tmp_path, files, message):
    with pytest.raises(FibonetError, match=message):
        load_cases(write(tmp_path, files))
