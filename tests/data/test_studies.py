"""`data.sequences` for volumes, and context slices. Each volume is drawn from places in the patient."""

import csv
import json
import logging
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK

import fibonet
from fibonet.data.cohort import Cohort
from fibonet.data.manifests.masks import read_mask
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.data.record import DataRecord
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import save_split
from fibonet.errors import FibonetError
from fibonet.inference.outline_files import OutlineFiles
from fibonet.readers import resampling
from fibonet.readers.base import VERSION, UnreadableImage
from fibonet.readers.inputs import find_inputs
from fibonet.readers.pictures import decode_channels
from fibonet.readers.reading import Reader, read_slice, read_stack
from fibonet.readers.sources import SliceSources
from fibonet.readers.studies import find_studies
from fibonet.readers.study_paths import Study

BRATS = ["t1", "t1ce", "t2", "flair"]
SHAPE = (20, 24, 8)
TUMOUR = np.array([9.0, -7.0, 3.0])
TILT = nibabel.eulerangles.euler2mat(0.3, -0.2, 0.1)


def centred(shape, steps, shift=(0, 0, 0)):
    return nibabel.affines.from_matvec(steps, shift - steps @ (np.array(shape) - 1) / 2)


AFFINE = centred(SHAPE, np.diag([2.0, 2.0, 3.0]))


def places(shape=SHAPE, affine=AFFINE):
    return nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def ramp(points):
    """Linear interpolation gives it exactly, and no flip or shift keeps it."""
    return 1000 + points @ [3.0, 5.0, -7.0]


def tumour(points):
    return np.linalg.norm(points - TUMOUR, axis=-1) < 5


def write(file, voxels, affine=AFFINE):
    file.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.asarray(voxels, np.float32), affine), file)
    return file


def viewed(voxels):
    return voxels[::-1, ::-1].T


def planes(path):
    return np.array(decode_channels(read_slice(path), 32))


def write_study(folder, sequences=BRATS, with_mask=True):
    """The darkest value of a volume is the place of its sequence in `BRATS`, from 1. Slice 1 is blank."""
    for name in sequences:
        level = BRATS.index(name) + 1
        voxels = level + np.random.default_rng(list(str(folder.parts[-2:]).encode())).random(SHAPE)
        voxels[0], voxels[..., 0] = level, level
        write(folder / f"{folder.name}_{name}.nii.gz", voxels)
    if with_mask:
        write(folder / f"{folder.name}_seg.nii.gz", tumour(places()))


@pytest.fixture
def cohort(tmp_path):
    root = tmp_path / "cohort"
    write_study(root / "HGG/p1")
    write_study(root / "LGG/p2", ["t1", "flair"])
    return root


def examples(manifest):
    return [scan for scan in manifest.scans if scan.split != "excluded"]


def test_a_study_is_one_scan_for_each_slice(cohort):
    manifest = Source(str(cohort), sequences=["flair", "t1c", "t1"]).load()
    assert [(scan.path, scan.mask, scan.patient) for scan in examples(manifest)] == [
        (f"{case}_flair.nii.gz#{channels}#{n:03}", f"{case}_seg.nii.gz#{n:03}", case[4:6])
        for case, channels in (("HGG/p1/p1", "flair+t1ce+t1"), ("LGG/p2/p2", "flair+none+t1"))
        for n in (4, 5, 6, 7)
    ]
    first, last = planes(manifest.files[0]), planes(manifest.files[-1])
    assert first.min(axis=(1, 2)).tolist() == [4, 2, 1]
    assert last.min(axis=(1, 2)).tolist() == [4, 0, 1] and not last[1].any()
    notes = " ".join(manifest.notes)
    assert "t1c is missing from 1 of 2 studies: LGG/p2" in notes
    assert "1 file(s) of other sequences: HGG/p1/p1_t2" in notes


def test_one_name_picks_a_sequence_and_colours_leave_volumes_alone(cohort):
    picked = Source(str(cohort), sequences=["t2f"]).load().scans
    assert {scan.path.split("#")[0] for scan in picked} == {
        "HGG/p1/p1_flair.nii.gz",
        "LGG/p2/p2_flair.nii.gz",
    }
    assert {scan.path.count("#") for scan in picked} == {1}
    for names in (["grey"], ["red", "blue"]):
        assert Source(str(cohort), sequences=names).load() == Source(str(cohort)).load()


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("Brats18_CBICA_AAB_#/Brats18_CBICA_AAB_#_{}.nii.gz", "t1 t1ce t2 flair"),
        ("BraTS-GLI-00002-00#/BraTS-GLI-00002-00#-{}.nii.gz", "t1n t1c t2w t2f"),
        ("pat#/VSD.Brain.XX.O.MR_{0}/VSD.Brain.XX.O.MR_{0}.mha", "T1.541 T1c.542 T2.543 Flair.540"),
        ("sub-01/ses-t#/anat/sub-01_ses-t#_{}.nii", "run-1_T1w ce-gadovist_run-1_T1w acq-tse_T2w FLAIR"),
        ("p#/{}.nii.gz", "T1 T1+C T2 T2_FLAIR"),
        ("UPENN-GBM-00001_#1_{}.nii.gz", "T1 T1GD T2 FLAIR"),
        ("{}_p#.nrrd", "t1_pre t1_post t2 flair"),
        ("p01_{}_visit#.nii", "ax_t1 t1_mprage_gd t2_tse 3d_flair"),
        ("p#_{}.nii", "t1_2019_3 t1_km_2019_8 t2_2019_4 flair_2019_5"),
        ("p#/{}/image.nii", "T1w T1wCE T2w FLAIR"),
        ("{}/p#.nii", "t1 t1c t2 flair"),
        ("p#/p#_{0}.nii/0057_brain_{0}.nii", "t1 t1ce t2 flair"),
        ("imagesTr/case_000#_{}.nii.gz", "0000 0001 0002 0003"),
        ("p#/{}", "t1.nii t1ce.mha t2.nii.gz flair.NII"),
    ],
)
def test_names_as_people_use_them(tmp_path, pattern, words):
    expected = [[tmp_path / pattern.format(word).replace("#", n) for word in words.split()] for n in "12"]
    found = find_studies(sorted(expected[0] + expected[1]), BRATS).found
    assert [study.files for study in found] == expected
    assert [Study.at(f"{study.reference}{study.part}") for study in found] == found


@pytest.mark.parametrize(
    ("files", "names", "expected"),
    [
        ("a_perf a_cbv a_t1 b_cbv", "cbv perf", ["a_cbv#cbv+perf", "b_cbv#cbv+none"]),
        ("a_t1c a_t1c_bias a_t2", "t1c_bias t2", ["a_t1c_bias#t1c_bias+t2"]),
        ("c_0001_0000 c_0001_0001 c_0001_0002", "0002 0001", ["c_0001_0002#0002+0001"]),
        ("t1_p01 t2_p02", "t1 t2", ["t1_p01#p01+none", "t2_p02#none+p02"]),
        ("p1_t1_visit1 p1_t2_visit2", "t1 t2", ["p1_t1_visit1#visit1+none", "p1_t2_visit2#none+visit2"]),
        ("a_t1 a_t2_to_t1 a_t1_mask a_t2star", "t1 t2", ["a_t1#t1+t2_to_t1"]),
    ],
)
def test_other_words(tmp_path, files, names, expected):
    found = find_studies([tmp_path / f"{name}.nii" for name in files.split()], names.split()).found
    assert [study.reference.stem + study.part for study in found] == expected


@pytest.mark.parametrize(
    ("files", "names", "message"),
    [
        ("a_t1 a_t1_old a_t2", "t1 t2", "could both be the t1"),
        ("sub-1_run-1_T1w sub-1_run-2_T1w", "t1", "could both be the t1"),
        ("a_t1_x_t2", "t1 t2", "both t1 and t2"),
        ("a_t1", "t1c t1gd", "one sequence"),
    ],
)
def test_an_ambiguous_name_is_refused(tmp_path, files, names, message):
    with pytest.raises(FibonetError, match=message):
        find_studies([tmp_path / f"{name}.nii" for name in files.split()], names.split())


def test_the_setting_is_never_ignored(cohort, write_dicom):
    with pytest.raises(FibonetError, match=r"is named as t3\. There are .*p1_t2"):
        Source(str(cohort), sequences=["t1", "t3"]).load()
    # Other data may lack a sequence altogether.
    assert "t3 is missing from 2 of 2" in str(Source(str(cohort), sequences=["t1", "t3"]).load_as_new().notes)
    with pytest.raises(FibonetError, match="is named as t3"):
        Source(str(cohort), sequences=["t3"]).load()
    (table := cohort / "slices.csv").write_text("path,label\nHGG/p1/p1_t1.nii.gz#003,a\n")
    with pytest.raises(FibonetError, match="List whole volumes"):
        Source(str(table), sequences=BRATS).load()
    write_dicom(cohort / "LGG/p3/t1/1.dcm", np.eye(32, dtype=np.uint8))
    with pytest.raises(FibonetError, match="Convert each series"):
        Source(str(cohort), sequences=BRATS, table="none").load()


def test_a_4d_file_goes_by_its_description_or_its_order(tmp_path):
    volumes = [ramp(places()) + 100 * n for n in range(3)]
    file = write(tmp_path / "imagesTr/BRATS_001.nii.gz", np.stack(volumes, axis=-1))

    def read(names):
        found = find_inputs([file], VERSION, sequences=names)
        last = list(found.names)[-1]
        assert SliceSources(VERSION).of(last).block.pixel_area == 4
        return planes(last)

    assert np.allclose(read(["a", "b", "c"]), [viewed(volume)[-1] for volume in volumes])
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd"}}))
    assert np.allclose(read(["t1ce", "flair"]), [viewed(volumes[n])[-1] for n in (2, 0)])
    assert np.allclose(read(["t1"]), [viewed(volumes[1])[-1]])


@pytest.mark.parametrize(
    ("shape", "steps", "unit"),
    [
        ((50, 50, 40), np.diag([-1.0, 1.5, 1.0]), "mm"),
        ((40, 40, 14), np.array([[0, 0, 5.0], [-2, 0, 0], [0, 1.2, 0]]), "mm"),
        ((36, 36, 20), TILT * [2.0, 2.0, 3.0], "meter"),
        ((36, 36, 20), TILT * [2.0, -2.0, 3.0], "itk"),
    ],
)
def test_other_grids_are_resampled_by_their_headers(tmp_path, shape, steps, unit):
    affine = centred(shape, steps, (1.3, -2.1, 0.7))
    write(tmp_path / "x_t1.nii", ramp(places()))
    scale = np.diag([1e-3] * 3 + [1]) if unit == "meter" else np.eye(4)
    image = nibabel.Nifti1Image(ramp(places(shape, affine)).astype(np.float32), scale @ affine)
    image.header.set_xyzt_units("meter" if unit == "meter" else "mm")
    nibabel.save(image, other := tmp_path / "x_t2.nii")
    if unit == "itk":
        SimpleITK.WriteImage(SimpleITK.ReadImage(other), tmp_path / "x_t2.nrrd")
        other.unlink()
    stack = np.array(
        [planes(path) for path in find_inputs([tmp_path], VERSION, sequences=["t1", "t2"]).names]
    )
    assert np.abs(stack - viewed(ramp(places()))[:, None]).max() < 0.01


def test_what_a_volume_does_not_cover_is_blank(tmp_path):
    write(tmp_path / "x_t1.nii", ramp(places()))
    write(tmp_path / "x_t2.nii", ramp(places())[..., :5])
    stack = np.array(read_stack(tmp_path / "x_t1.nii#t1+t2", VERSION))
    assert np.array_equal(stack[:5, 0], stack[:5, 1]) and np.ptp(stack[5:, 1]) == 0


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (AFFINE, centred(SHAPE, np.eye(3), (300, 0, 0)), "x_t2.nii: by their headers, it hardly overlaps"),
        (AFFINE, None, "do not both say where they lie"),
        (np.eye(4), np.eye(4), "do not both say where they lie"),
    ],
)
def test_grids_that_cannot_be_matched_are_refused(tmp_path, first, second, message):
    write(tmp_path / "x_t1.nii", ramp(places()), first)
    write(tmp_path / "x_t2.nii", ramp(places())[1:], second)
    with pytest.raises(UnreadableImage, match=message):
        read_slice(tmp_path / "x_t1.nii#t1+t2#001")


@pytest.mark.parametrize("names", [["t1", "t2"], ["t1"]])
@pytest.mark.parametrize(
    ("shape", "affine", "expected"),
    [
        (SHAPE, AFFINE + np.eye(4, k=3) * 4, lambda mask: np.pad(mask, [(2, 0), (0, 0), (0, 0)])[:-2]),
        (
            (20, 24, 3),
            AFFINE @ nibabel.affines.from_matvec(np.diag([1, 1, 3]), [0, 0, 1]),
            lambda mask: mask.repeat(3, axis=2)[..., :8],
        ),
        (SHAPE, np.eye(4), lambda mask: mask),
    ],
    ids=["shifted", "thick", "lost geometry"],
)
def test_a_mask_is_laid_on_the_grid_of_the_first_sequence(tmp_path, names, shape, affine, expected):
    mask = np.random.default_rng(0).random(shape) < 0.3
    write(tmp_path / "ill/p1_t1.nii", ramp(places()))
    write(tmp_path / "ill/p1_t2.nii", ramp(places())[1:])
    write(tmp_path / "ill/p1_seg.nii", mask, affine)
    (table := tmp_path / "list.csv").write_text(
        "path,label,mask\nill/p1_t1.nii,ill,\nill/p1_t2.nii,ill,ill/p1_seg.nii\n"
        if len(names) > 1
        else "path,label,mask\nill/p1_t1.nii,ill,ill/p1_seg.nii\n"
    )
    manifest = Source(str(table), sequences=names).load()
    assert manifest.files == list(find_inputs([tmp_path / "ill"], VERSION, sequences=names).names)
    read = [read_mask(tmp_path / scan.mask, tmp_path / scan.path, VERSION) for scan in manifest.scans]
    assert np.array_equal(read, viewed(expected(mask)))


def test_training_and_prediction_take_the_grid_of_the_first_sequence(tmp_path):
    shifted = centred(SHAPE, np.diag([2.0, 2.0, 3.0]), (4, 0, 0))
    write(tmp_path / "ill/p1_t1.nii", ramp(places(SHAPE, shifted)), shifted)
    write(tmp_path / "ill/p1_t2.nii", ramp(places()))
    write(tmp_path / "ill/p1_seg.nii", tumour(places()))
    write_study(tmp_path / "well/p2", with_mask=False)
    scan = Source(str(tmp_path), sequences=["t1", "t2"]).load().scans[0]
    assert (scan.path, scan.mask) == ("ill/p1_t1.nii#t1+t2#001", "ill/p1_seg.nii#on=p1_t1.nii#001")

    found = find_inputs([tmp_path / "ill"], VERSION, sequences=["t1", "t2"])
    assert [Path(name).name for name in found.volumes] == ["p1_t1.nii#t1+t2"]
    files, truth = (
        OutlineFiles(tmp_path / "out", found, SliceSources(VERSION)),
        tumour(places(SHAPE, shifted)),
    )
    for path, mask in zip(found.names, viewed(truth), strict=True):
        files.add(path, mask)
    assert files.names == set(files.of_volumes.values()) == {"p1_t1.nii.gz"}
    outline = nibabel.load(tmp_path / "out/p1_t1.nii.gz")
    assert np.array_equal(outline.get_fdata(), truth) and np.allclose(outline.affine, shifted)


def test_each_visit_has_its_own_mask(tmp_path):
    for name in ("t1_visit1", "t2_visit1", "seg_visit1", "t1_visit2", "t2_visit2", "seg_visit2", "t1_visit3"):
        write(tmp_path / f"ill/p1_{name}.nii", tumour(places()))
    write_study(tmp_path / "well/p2", with_mask=False)
    scans = [scan for scan in Source(str(tmp_path), sequences=["t1", "t2"]).load().scans if scan.mask]
    assert {(scan.path[:-4], scan.mask[:-4], scan.patient) for scan in scans} == {
        (f"ill/p1_t1_{visit}.nii#t1_{visit}+t2_{visit}", f"ill/p1_seg_{visit}.nii", "p1")
        for visit in ("visit1", "visit2")
    }


def test_prediction_answers_for_less_than_a_study_and_warns(cohort, caplog):
    unnamed = write(cohort / "scan.nii", ramp(places()))
    given = [cohort / "HGG/p1/p1_t2.nii.gz", cohort / "LGG/p2", unnamed]
    with caplog.at_level(logging.WARNING):
        found = find_inputs(given, VERSION, sequences=BRATS)
    names = ["p1_t2.nii.gz#none+none+t2+none", "p2_t1.nii.gz#t1+none+none+flair", "scan.nii"]
    assert [Path(name).name for name in found.volumes] == names
    assert "t1ce is missing from 2 of 2" in caplog.text and "each stands in for all" in caplog.text
    again = find_inputs(list(map(Path, found.volumes)), VERSION, sequences=BRATS)
    assert again == found
    with pytest.raises(FibonetError, match="in that order"):
        find_inputs([Path(next(iter(found.volumes)))], VERSION, sequences=BRATS[::-1])


def test_each_volume_is_decoded_once_in_a_pass(cohort, monkeypatch):
    files = Source(str(cohort), sequences=BRATS).load().files
    for file in cohort.rglob("*.nii.gz"):
        file.touch()
    decoded, read_volume = [], resampling.read_volume
    monkeypatch.setattr(resampling, "read_volume", lambda file: decoded.append(file) or read_volume(file))
    assert len(list(Reader(files, len, ""))) == 14
    assert len(decoded) == len(set(decoded)) == 6


def test_the_other_slices_are_context(cohort, write_dicom):
    (cohort / "LGG/p2/p2_seg.nii.gz").unlink()
    for n in range(20):
        pixels = np.eye(32, dtype=np.uint8) * n
        write_dicom(cohort / f"LGG/p3/{n:02}.dcm", pixels, place=n, SeriesInstanceUID="1.2")

    def context(**options):
        scans = Source(str(cohort), **options).load().scans
        return [(scan.path, scan.marked, scan.split) for scan in scans if scan.is_context]

    found = context()
    assert [(path[-3:], marked) for path, marked, _ in found if "_t1.nii" in path] == [
        *(("002", False), ("003", False), ("008", False)),
        *(("002", None), ("003", None), ("007", None), ("008", None)),
    ]
    assert [int(path[-6:-4]) for path, *_ in found if "p3" in path] == [*range(1, 6), *range(14, 20)]
    assert {split for *_, split in found} == {"excluded"}
    assert not context(version=1) and not context(slices="all")
    (cohort / "HGG/p1/p1_seg.nii.gz").unlink()
    assert context() == context(slices="central") != []


def test_a_runs_patients_get_the_answers_of_predict(quick_fit, tmp_path):
    """Half of the patients have a mask, on another grid. Each volume ends in noise, a speck and a blank."""
    thick = AFFINE @ np.diag([1, 1, 3, 1])
    for n in range(12):
        label = ("dark_lesion", "solid_lesion")[n % 2]
        voxels = np.stack([draw_phantom(label, n, level, 32)[0] for level in range(10)], axis=-1)
        voxels[..., 7], voxels[..., 8:] = np.random.default_rng(n).integers(255, size=(32, 32)), 0
        voxels[9, 9, 8] = 99
        home = tmp_path / f"data/{'test' if n < 4 else 'train'}/{label}/patient_{n}"
        write(home / "t1.nii", voxels)
        write(home / "flair.nii", voxels[..., ::3], thick)
        if n % 4 < 2:
            write(home / "seg.nii", (voxels[..., ::3] > 99) * [0, 1, 0, 0], thick)
    settings = {"data.root": tmp_path / "data", "data.sequences": "t1,flair", "trainer.max_epochs": 1}
    run = quick_fit(output=tmp_path / "run", **settings)
    predicted = fibonet.predict(run.folder, tmp_path / "data/test").patients
    with (run.folder / "patients.csv").open() as file:
        scored = {row["patient"]: float(row["p_dark_lesion"]) for row in csv.DictReader(file)}
    assert scored == pytest.approx(
        dict(zip(predicted.paths, predicted.probabilities[:, 0], strict=True)), abs=1e-5
    )
    assert len(scored) == 4 and run.metrics["test"]["patients"]["slices"] < 4 * 9


def test_the_speck_at_the_end_of_a_brain_is_no_context(cohort):
    voxels = ramp(places())
    voxels[..., -1] = 0
    voxels[9:11, 9:11, -1] = 500
    write(cohort / "HGG/p1/p1_t2.nii.gz", voxels)
    scans = Source(str(cohort), sequences=["t2"]).load().scans
    assert [int(scan.path[-3:]) for scan in scans] == list(range(1, 8))


def test_a_given_split_holds_and_its_file_gives_the_studies_back(tmp_path):
    for n in range(10):
        write_study(tmp_path / f"data/{'test' if n < 2 else 'train'}/{'HL'[n % 2]}GG/p{n}", ["t1", "t2"])
    source = Source(str(tmp_path / "data"), sequences=["t1", "t2"])
    cohort = Cohort(source.load(), Preprocessing(32, sequences=("t1", "t2")))
    split, scans = SplitPlan().draw(cohort), cohort.manifest.scans
    assert {scans[row].patient for row in split.rows("test")} == {"p0", "p1"}
    assert [part == "excluded" for part in split.parts] == [scan.is_context for scan in scans]
    assert not split.notes and DataRecord.of(source, cohort, split).is_of(tmp_path / "moved", cohort)

    save_split(file := tmp_path / "data/split.csv", cohort.manifest, split.groups, split.parts)
    assert SplitPlan(file=str(file)).draw(cohort).parts == split.parts
    listed = Cohort(Source(str(file), sequences=["t1", "t2"]).load(), cohort.preprocessing)
    assert listed.keys == cohort.keys


def test_patients_are_not_joined_by_their_context(cohort):
    for file in cohort.glob("*/*/*_t1.nii.gz"):
        voxels = nibabel.load(file).get_fdata()
        voxels[..., -1] = np.random.default_rng(0).random(SHAPE[:2])
        write(file, voxels)
    assert len(set(Cohort(Source(str(cohort), sequences=["t1"]).load(), Preprocessing(32)).groups)) == 2
