import io
import logging
import zipfile

import gdcm
import h5py
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from scipy.io import savemat

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.evaluation.pooling import pooled_probabilities
from fibonet.readers import archives, base, formats
from fibonet.readers.base import UnreadableImage
from fibonet.readers.reading import read_slice

SLICE, MASK = (pixels[:, 4:] for pixels in draw_phantom("ring_lesion", 0, size=64))


def write_nifti(file, slices):
    """`slices` as a viewer shows them, stored in the usual RAS order."""
    file.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.asarray(slices).T[::-1, ::-1], np.eye(4)), file)
    return file


def compressed(file, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(file))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(file))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(file).file_meta.TransferSyntaxUID == syntax
    return file


def head(label, patient, count=10):
    return np.stack([draw_phantom(label, patient, level % 4, size=32)[0] for level in range(count)])


def test_one_slice_in_every_format_is_one_input(write_dicom, tmp_path):
    deep = SLICE.astype(np.uint16) * 16
    Image.fromarray(SLICE).save(tmp_path / "8.png")
    Image.fromarray(deep).save(tmp_path / "12.png")
    Image.fromarray(deep * 16).save(tmp_path / "16.tif")
    write_dicom(tmp_path / "IM0001", deep)
    write_dicom(tmp_path / "inverted.dcm", 4095 - deep, "MONOCHROME1")
    write_dicom(tmp_path / "rescaled.dcm", -deep.astype(np.int16), RescaleSlope=-2, RescaleIntercept=-1000)
    write_dicom(tmp_path / "colour.dcm", np.dstack([SLICE] * 3), "RGB")
    for name in ("JPEGLosslessSV1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"):
        compressed(write_dicom(tmp_path / f"{name}.dcm", deep), getattr(uid, name))
    files = list(tmp_path.iterdir())
    write_dicom(tmp_path / "frames.dcm", np.stack([0 * deep, deep]))
    volume = nibabel.load(write_nifti(tmp_path / "ras.nii.gz", [0 * deep, deep, 0 * deep]))
    nibabel.save(volume.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "turned.nii")
    expected = Preprocessing(48).image((tmp_path / "8.png").read_bytes()).astype(int)
    for file in (*files, *(tmp_path / f"{name}#002" for name in ("frames.dcm", "ras.nii.gz", "turned.nii"))):
        assert np.abs(Preprocessing(48).image(read_slice(file)) - expected).max() <= 1, file.name


@pytest.mark.parametrize(
    ("options", "with_mask", "without"),
    [
        ({}, [3, 4], [5, 6, 7, 8]),
        ({"slices": "central", "central_share": 0.2}, [6, 7], [6, 7]),
        ({"slices": "all"}, range(2, 12), range(2, 12)),
    ],
)
def test_the_slices_of_volumes(tmp_path, options, with_mask, without):
    padded, mask = np.pad(head("no_lesion", 0), [(1, 3), (0, 0), (0, 0)]), np.zeros((14, 32, 32), np.uint8)
    mask[2:4, 9:12, 9:12] = 4
    for name in ("ill/s1_t1.nii.gz", "ill/s1_FLAIR.nii.gz", "well/s2_t1.nii.gz"):
        write_nifti(tmp_path / name, padded)
    write_nifti(tmp_path / "ill/s1_seg.nii.gz", mask)
    scans = [scan for scan in Source(str(tmp_path), **options).load().scans if not scan.is_context]
    expected = [
        (f"ill/s1_{kind}.nii.gz#{n:03}", "s1", f"ill/s1_seg.nii.gz#{n:03}")
        for kind in ("FLAIR", "t1")
        for n in with_mask
    ]
    assert [(s.path, s.patient, s.mask) for s in scans] == expected + [
        (f"well/s2_t1.nii.gz#{n:03}", "s2", "") for n in without
    ]


def hospital(write_dicom, root, patient_id, slices=2):
    for number in range(12):
        label = CLASSES[number % 2 * 2]
        tags = {"PatientID": patient_id(number), "PatientName": "SECRET^NAME", "StudyDescription": "SECRET"}
        tags |= {"StudyInstanceUID": f"1.2.977.{number}", "SeriesInstanceUID": f"1.2.977.{number}.1"}
        for level, pixels in enumerate(head(label, number, slices)):
            write_dicom(root / label / f"IM{number:02}{-level % 97:02}", pixels, place=level, **tags)
    return root


@pytest.mark.parametrize(
    ("patient_id", "patients"),
    [(lambda n: f"SECRET{n % 6}", 6), (lambda n: "", 12), (lambda n: "SECRET", 12)],
)
def test_header_ids_become_groups_unless_blank_or_constant(write_dicom, tmp_path, patient_id, patients):
    manifest = Source(str(hospital(write_dicom, tmp_path, patient_id))).load()
    assert len({scan.patient for scan in manifest.scans}) == patients
    assert any("blank or constant" in note for note in manifest.notes) == (patients == 12)


def test_a_whole_series_gives_its_central_slices_by_position(write_dicom, tmp_path):
    scans = Source(str(hospital(write_dicom, tmp_path, str, slices=20))).load().scans
    assert len({scan.volume for scan in scans}) == 12
    scans = [scan for scan in scans if not scan.is_context]
    assert sorted(-int(scan.path[-2:]) % 97 for scan in scans if "IM01" in scan.path) == list(range(6, 14))


def test_no_header_text_leaves_the_files(write_dicom, quick_fit, tmp_path, caplog, capsys):
    caplog.set_level(logging.DEBUG, "fibonet")
    root, out = hospital(write_dicom, tmp_path / "data", lambda n: f"SECRET{n}"), tmp_path / "out"
    run = quick_fit(output=out / "run", **{"data.root": root, "trainer.max_epochs": 1}).folder
    assert "12 patients" in fibonet.test(run).metrics["split"]["description"]
    fibonet.audit(root, out / "audit")
    fibonet.gradcam(run, out / "figures", root / "dark_lesion/IM0000")
    predictions = fibonet.predict(run, root, out / "predictions.csv")
    assert len(predictions.paths) == 24 + 12
    written = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    said = (caplog.text + "".join(capsys.readouterr())).encode()
    assert not any(word in written + said for word in (b"SECRET", b"secret", b"1.2.977"))


@pytest.mark.parametrize(
    ("folders", "ids", "expected"),
    [
        ("anna/t1 anna/t2 bob", "SECRET1 SECRET1 SECRET2", {"anna": [0, 1], "bob": [2]}),
        ("anna", "SECRET1", {"anna": [0]}),
        ("patient_1 patient_2", "SECRET1 SECRET1", {"patient_1": [0], "patient_2": [1]}),
    ],
)
def test_predict_knows_patients_by_their_headers(write_dicom, trained, tmp_path, folders, ids, expected):
    for n, (folder, patient) in enumerate(zip(folders.split(), ids.split(), strict=True)):
        tags = {"PatientID": patient, "StudyInstanceUID": f"1.2.{n}", "SeriesInstanceUID": f"1.2.{n}.1"}
        for level, pixels in enumerate(head("ring_lesion", n, 2)):
            write_dicom(tmp_path / f"new/{folder}/{level}.dcm", pixels, place=level, **tags)
    found = fibonet.predict(trained.folder, tmp_path / "new", tmp_path / "answers.csv")
    assert found.patients.paths == list(expected)
    for answer, series in zip(found.patients.probabilities, expected.values(), strict=True):
        own = found.probabilities[[2 * n + level for n in series for level in (0, 1)]]
        assert (own.min(axis=0) - 1e-6 <= answer).all() and (answer <= own.max(axis=0) + 1e-6).all()
    assert "SECRET" not in (tmp_path / "patients.csv").read_text()


def test_predict_knows_the_patients_of_figshare_files(trained, tmp_path):
    for n, patient in enumerate(["100360", "100360B", "101016"]):
        fields = {"label": 1, "PID": patient, "image": SLICE + n, "tumorMask": MASK}
        savemat(tmp_path / f"{n}.mat", {"cjdata": fields})
    for given in (tmp_path, sorted(tmp_path.glob("*.mat"))):
        assert fibonet.predict(trained.folder, given).patients.paths == ["0.mat", "2.mat"]


def test_a_volume_gets_a_row_for_each_slice_and_one_for_the_whole(trained, tmp_path):
    slices = [np.zeros((64, 64), np.uint8), *(draw_phantom("ring_lesion", 2, n % 3, 64)[0] for n in range(9))]
    file = write_nifti(tmp_path / "head.nii.gz", slices)
    predictions = fibonet.predict(trained.folder, file)
    assert predictions.paths == [*(f"{file}#{n:03}" for n in range(1, 11)), str(file)]
    assert predictions.unfamiliar == [True] + [False] * 10
    # The areas are counted on the slices, and the weights on the network's smaller input.
    weighted = np.average(predictions.probabilities[1:10], axis=0, weights=predictions.tumour_pixels[1:10])
    np.testing.assert_allclose(predictions.probabilities[-1], weighted, atol=0.03)


def test_a_few_slices_with_a_tumour_decide_a_volume():
    slices = np.float32([[0.99, 0.01]] * 8 + [[0.2, 0.8], [0.4, 0.6]])
    assert pooled_probabilities(slices, ["no_tumor", "glioma"]) == pytest.approx([0.3, 0.7])


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_the_figshare_download_as_it_is(tmp_path):
    with h5py.File(tmp_path / "1.mat", "w", userblock_size=512) as file:
        fields = {"image": SLICE.T.astype(np.int16), "tumorMask": MASK.T // 255, "label": [[2.0]]}
        for name, value in (fields | {"PID": np.uint16([[ord(c)] for c in "MR040240B"])}).items():
            file[f"cjdata/{name}"] = value
            file[f"cjdata/{name}"].attrs["MATLAB_class"] = np.bytes_("char" if name == "PID" else "double")
    with (tmp_path / "1.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for number, patient in ((2, "MR040240"), (3, "100360"), (4, "100361")):
        savemat(
            tmp_path / f"{number}.mat",
            {"cjdata": {"image": SLICE, "tumorMask": MASK, "label": 2 + number // 3, "PID": patient}},
        )
    savemat(tmp_path / "cvind.mat", {"cvind": [1, 2]})
    inner = zipped({f"{n}.mat": (tmp_path / f"{n}.mat").read_bytes() for n in range(1, 5)})
    (tmp_path / "all.zip").write_bytes(
        zipped({"part.zip": inner, "cvind.mat": (tmp_path / "cvind.mat").read_bytes()})
    )

    manifest = Source(str(tmp_path / "all.zip")).load()
    first, second, third, _ = manifest.scans
    assert (first.label, third.label) == ("glioma", "pituitary")
    assert first.patient == second.patient != third.patient
    assert read_slice(manifest.files[0]) == read_slice(manifest.files[1])
    np.testing.assert_array_equal(
        np.asarray(Image.open(io.BytesIO(read_slice(manifest.folder / first.mask)))), MASK > 0
    )

    for number, part in enumerate(("train", "Testing"), start=1):
        (tmp_path / "given" / part).mkdir(parents=True)
        (tmp_path / f"{number}.mat").rename(tmp_path / f"given/{part}/a.mat")
    assert [scan.split for scan in Source(str(tmp_path / "given")).load().scans] == ["test", "train"]

    manifest.files[0].write_bytes(b"damaged")
    assert Source(str(tmp_path / "all.zip")).load().scans == manifest.scans


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"../outside.png": b"x"}), "outside its own folder"),
        (zipped({"..\\outside.png": b"x"}), "outside its own folder"),
        (zipped({"/outside.png": b"x"}), "outside its own folder"),
        (zipped({"a/zeros.png": bytes(2**22)}), "past the limit"),
        (zipped({"a/b.png": b"x" * 999})[:-30], "damaged or incomplete"),
    ],
    ids=range(5),
)
def test_bad_archives_write_nothing(tmp_path, monkeypatch, content, message):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 2**20)
    (tmp_path / "set.zip").write_bytes(content)
    with pytest.raises(FibonetError, match=rf"set\.zip.*{message}"):
        Source(str(tmp_path / "set.zip")).load()
    assert not list(tmp_path.rglob("*.png"))


def test_limits_and_damage_are_named(write_dicom, tmp_path, monkeypatch):
    file = write_dicom(tmp_path / "cut.dcm", SLICE, PatientName="SECRET")
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(UnreadableImage, match=r"^damaged DICOM$"):
        read_slice(file)
    monkeypatch.setattr(base, "MAX_VOXELS", 1000)
    write_nifti(tmp_path / "big.nii", head("no_lesion", 0))
    with pytest.raises(UnreadableImage, match="limit of 1,000 voxels"):
        read_slice(tmp_path / "big.nii#001")


def test_the_real_samples(real_data, trained):
    import SimpleITK

    series = fibonet.predict(trained.folder, real_data / "dicom")
    assert (len(series.paths), series.paths[-1]) == (11, str(real_data / "dicom"))
    (scan,) = real_data.glob("brats-2018/*/*/*t1ce.nii.gz")
    oracle = SimpleITK.GetArrayFromImage(SimpleITK.DICOMOrient(SimpleITK.ReadImage(scan), "LPS"))
    np.testing.assert_array_equal(formats.read_volume(scan), oracle)
    mask = formats.read_volume(scan.with_name(scan.name.replace("t1ce", "seg")))
    scans = Source(str(real_data / "brats-2018")).load().scans
    assert sum(not scan.is_context for scan in scans) == mask.any(axis=(1, 2)).sum()


def touched(root, names):
    for name in names:
        write_nifti(root / name, head("no_lesion", 0, 2))
    return root


@pytest.mark.parametrize(
    "pattern",
    [
        "{p}/{s}.nii",
        "{p}/series{n}.nii",
        "{p}_{s}.nii",
        "{s}_{p}.nii",
        "{s}/{p}.nii",
        "all/{p}_000{n}.nii",
        "brain_{p}_{s}.nii",
    ],
)
def test_a_subjects_sequences_share_a_patient(tmp_path, pattern):
    sequences = list(enumerate(["T1_pre", "T1_post", "T2star", "MPRAGE"][2 * pattern.startswith("{s}_") :]))
    names = {pattern.format(p=f"P{p:02}", s=s, n=n): p for p in range(6) for n, s in sequences}
    (touched(tmp_path, names) / "manifest.csv").write_text(
        "path,label\n" + "".join(f"{name},a\n" for name in names)
    )
    pairs = {
        (names[scan.path.partition("#")[0]], scan.patient) for scan in Source(str(tmp_path)).load().scans
    }
    assert len(pairs) == len({patient for _, patient in pairs}) == 6


@pytest.mark.parametrize(
    ("scan", "mask", "other"),
    [
        ("a/imagesTr/c1_0000.nii", "a/labelsTr/c1.nii", "a/labelsTr/c2.nii"),
        ("a/c1.nii", "a/masks/c1.nii", "a/masks/c2.nii"),
        ("a/U4/U4_T1c_bias.nii", "a/U4/U4_tumor_segmentation.nii", "a/U4/U4_brain_segmentation.nii"),
        ("a/GT_01_T1.nii", "a/GT_01_seg.nii", "a/GT_01_T1_roi.nii"),
    ],
)
def test_masks_find_their_scans_and_are_never_scans(tmp_path, scan, mask, other):
    manifest = Source(str(touched(tmp_path, [scan, mask, other]))).load()
    assert [(row.path, row.mask) for row in manifest.scans] == [
        (f"{scan}#00{n}", f"{mask}#00{n}") for n in (1, 2)
    ]
    assert other in manifest.notes[0]


def test_what_is_routine_in_an_export_is_passed_over(write_dicom, tmp_path):
    touched(tmp_path, ["a/p1/t1.nii", "a/p1/seg.nii"])
    write_nifti(tmp_path / "a/p1/t2.nii", head("no_lesion", 0, 3))
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4, 2), np.uint8), np.eye(4)), tmp_path / "a/p1/dwi.nii")
    write_dicom(tmp_path / "a/p1/IM1", SLICE, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_dicom(tmp_path / "a/p1/IM2", SLICE, BurnedInAnnotation="YES")
    (tmp_path / "rows.csv").write_text("path,label\na/p1,a\n")
    for root in (tmp_path, tmp_path / "rows.csv"):
        manifest = Source(str(root)).load()
        assert {(scan.path[5:7], bool(scan.mask)) for scan in manifest.scans} == {("t1", True), ("t2", False)}
        assert "Passed over 3 file(s) that are reports" in " ".join(manifest.notes)


def test_thick_coronal_slices_keep_their_plane(tmp_path):
    stack = head("ring_lesion", 0, 3)
    nibabel.save(
        nibabel.Nifti1Image(stack.transpose(2, 0, 1)[::-1, ::-1, ::-1], np.diag([1, 6, 1, 1])),
        tmp_path / "a.nii",
    )
    np.testing.assert_array_equal(formats.read_volume(tmp_path / "a.nii"), stack)


def test_each_nested_archive_gets_its_own_folder(write_dicom, tmp_path):
    inner = zipped({"IM0": write_dicom(tmp_path / "IM0", SLICE).read_bytes()})
    (tmp_path / "all.zip").write_bytes(zipped({"a/p1.zip": inner, "a/p2.zip": inner, "b/p3.zip": inner}))
    assert [scan.path for scan in Source(str(tmp_path / "all.zip")).load().scans] == [
        "a/p1/IM0",
        "a/p2/IM0",
        "b/p3/IM0",
    ]
