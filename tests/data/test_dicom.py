"""DICOM's geometry, padding and kinds of picture. SimpleITK, NIfTI and NumPy give the expected values."""

import io
import itertools
import logging
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from PIL import Image

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import VERSION
from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import read_volume
from fibonet.readers.inputs import find_inputs
from fibonet.readers.reading import read_slice, read_stack

SLICE = draw_phantom("ring_lesion", 0, size=40)[0][:, 4:].astype(np.uint16) + 1
VOXELS = np.random.default_rng(0).integers(1, 999, (5, 6, 7), np.uint16)
AXIAL, CORONAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]
AXES = [sign * axis for axis in np.eye(3) for sign in (1, -1)]
ORIENTATIONS = [(row, column) for row, column in itertools.product(AXES, AXES) if row @ column == 0]
TILT = nibabel.eulerangles.euler2mat(0.2, -0.1, 0.15)
PYDICOM_FILES = Path(pydicom.__file__).parent / "data/test_files"


def pixels_of(path, version=VERSION):
    return np.asarray(Image.open(io.BytesIO(read_slice(path, version))))


def item(**elements):
    data = pydicom.Dataset()
    data.update(elements)
    return [data]


def frame(position, directions=AXIAL, stack="1", **groups):
    return item(
        PlanePositionSequence=item(ImagePositionPatient=np.round(position, 5).tolist()),
        PlaneOrientationSequence=item(ImageOrientationPatient=np.round(directions, 6).tolist()),
        FrameContentSequence=item(StackID=stack),
        **groups,
    )[0]


@pytest.fixture
def write_enhanced(write_dicom):
    def write(file, pixels, frames, **shared):
        order = np.random.default_rng(1).permutation(len(frames))
        return write_dicom(
            file,
            np.asarray(pixels)[order],
            SOPClassUID=pydicom.uid.EnhancedMRImageStorage,
            ImageOrientationPatient=None,
            ImagePositionPatient=None,
            PerFrameFunctionalGroupsSequence=[frames[index] for index in order],
            SharedFunctionalGroupsSequence=item(**shared),
        )

    return write


def test_a_slice_in_any_orientation_is_as_from_nifti(write_dicom, tmp_path):
    for along_row, down_column in ORIENTATIONS:
        directions = np.round([*TILT @ along_row, *TILT @ down_column], 6).tolist()
        tags = {"ImageOrientationPatient": directions, "PixelSpacing": [1, 1], "SpacingBetweenSlices": 5}
        file = write_dicom(tmp_path / "a.dcm", SLICE, **tags)
        SimpleITK.WriteImage(SimpleITK.ReadImage(file), tmp_path / "a.nii")
        np.testing.assert_array_equal(pixels_of(file), read_volume(tmp_path / "a.nii")[0])
        np.testing.assert_array_equal(pixels_of(file, version=1), SLICE)


@pytest.mark.parametrize("directions", [AXIAL, CORONAL, SAGITTAL, None, [0] * 6, [1, 0, 0]])
def test_a_usual_or_unknown_orientation_changes_nothing(write_dicom, tmp_path, directions):
    file = write_dicom(tmp_path / "a.dcm", SLICE, ImageOrientationPatient=directions)
    assert read_slice(file) == read_slice(file, version=1)


@pytest.mark.parametrize("gap", [1.0, -5.0])
def test_shuffled_frames_are_as_from_nifti(write_enhanced, tmp_path, gap):
    for number, axes in enumerate(ORIENTATIONS):
        along_row, down_column = (TILT @ axis for axis in axes)
        step = gap * np.cross(along_row, down_column)
        frames = [frame(n * step + 30, [*along_row, *down_column]) for n in range(len(VOXELS))]
        file = write_enhanced(
            tmp_path / f"{number}.dcm", VOXELS, frames, PixelMeasuresSequence=item(PixelSpacing=[1, 1])
        )
        to_lps = nibabel.affines.from_matvec(np.column_stack([step, down_column, along_row]))
        nibabel.save(nibabel.Nifti1Image(VOXELS, np.diag([-1, -1, 1, 1]) @ to_lps), tmp_path / "a.nii")
        expected = read_volume(tmp_path / "a.nii")
        np.testing.assert_array_equal(read_stack(file, VERSION), expected)
        assert len(find_inputs([file], VERSION).names) == len(expected)


def test_each_stack_has_its_own_order_turn_and_centre(write_enhanced, tmp_path):
    slices = [SLICE + n for n in range(20)]
    frames = [frame([0, 0, n], stack="2") for n in range(20)]
    frames += [frame([0, n, 0], [0, 0, -1, 1, 0, 0], stack="10") for n in range(20)]
    file = write_enhanced(tmp_path / "a/a.dcm", slices * 2, frames)
    for found, expected in zip(read_stack(file, VERSION), [*slices, *map(np.transpose, slices)], strict=True):
        np.testing.assert_array_equal(found, expected)
    scans = Source(str(tmp_path), central_share=0.1).load().scans
    assert [scan.path[-3:] for scan in scans if not scan.is_context] == ["010", "011", "030", "031"]


def test_each_frame_has_its_own_rescale_or_the_shared_one(write_enhanced, tmp_path):
    def rescale(slope, intercept):
        return {"PixelValueTransformationSequence": item(RescaleSlope=slope, RescaleIntercept=intercept)}

    frames = [frame([0, 0, 0], **rescale(-2, 5)), frame([0, 0, 1])]
    file = write_enhanced(tmp_path / "a.dcm", [SLICE, SLICE], frames, **rescale(3, 0))
    np.testing.assert_array_equal(read_stack(file, VERSION), [5 - 2.0 * SLICE, 3.0 * SLICE])


@pytest.mark.parametrize(
    "elements",
    [
        {"ComplexImageComponent": "PHASE"},
        {"ComplexImageComponent": "IMAGINARY"},
        {"FrameType": ["ORIGINAL", "PRIMARY", "LOCALIZER", "NONE"]},
        {"VolumeBasedCalculationTechnique": "MAX_IP"},
    ],
)
def test_frames_that_are_no_scans_are_passed_over(write_enhanced, tmp_path, elements):
    others = [frame([0, 0, n], MRImageFrameTypeSequence=item(**elements)) for n in range(5)]
    file = write_enhanced(
        tmp_path / "a/mixed.dcm", [*VOXELS, *VOXELS + 1], [*(frame([0, 0, n]) for n in range(5)), *others]
    )
    write_enhanced(tmp_path / "a/none.dcm", VOXELS, others)
    np.testing.assert_array_equal(read_stack(file, VERSION), VOXELS)
    manifest = Source(str(tmp_path), slices="all").load()
    assert [scan.path for scan in manifest.scans] == [f"a/mixed.dcm#00{n}" for n in range(1, 6)]
    assert all(f"Passed over {count}" in " ".join(manifest.notes) for count in ("1 file(s)", "5 frame(s)"))


@pytest.mark.parametrize(
    ("dtype", "values", "element", "tags"),
    [
        (np.int16, [-2000], ("SS", -2000), {}),
        (np.int16, [-2000], ("US", 63536), {}),
        (np.uint16, [65535], ("SS", -1), {}),
        (np.uint16, [4000, 4050, 4095], ("US", 4095), {"PixelPaddingRangeLimit": 4000}),
        (np.uint16, [0], ("US", 0), {"PhotometricInterpretation": "MONOCHROME1"}),
        (np.int16, [-2000], ("SS", -2000), {"RescaleSlope": -2, "RescaleIntercept": 7}),
    ],
)
def test_padding_is_as_dark_as_the_darkest_tissue(write_dicom, tmp_path, dtype, values, element, tags):
    tissue = pixels_of(write_dicom(tmp_path / "plain.dcm", SLICE.astype(dtype), **tags))
    padded = np.hstack([SLICE.astype(dtype), np.tile(dtype(values), (len(SLICE), 1))])
    data = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", padded, **tags))
    data.add_new("PixelPaddingValue", *element)
    data.save_as(tmp_path / "explicit.dcm")
    expected = np.pad(tissue, [(0, 0), (0, len(values))], constant_values=tissue.min())
    np.testing.assert_array_equal(pixels_of(tmp_path / "explicit.dcm"), expected)


def test_a_black_background_called_padding_stays_apart_from_tissue(write_dicom, tmp_path):
    stripped = np.where(SLICE > 80, SLICE, 0)
    file = write_dicom(tmp_path / "a.dcm", stripped, PixelPaddingValue=0)
    np.testing.assert_array_equal(pixels_of(file), stripped)


@pytest.mark.parametrize("name", ["JPGExtended.dcm", "JPEG-lossy.dcm"])
def test_12_bit_jpeg_is_decoded_in_silence(name, capfd):
    pixels = pixels_of(PYDICOM_FILES / name)
    assert capfd.readouterr() == ("", "")
    np.testing.assert_array_equal(
        pixels, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(PYDICOM_FILES / name))[0]
    )


@pytest.mark.parametrize("change", [{"Rows": 2048}, {"Columns": 100}, {"PixelData": [b"\xff\xd8 not JPEG "]}])
def test_damaged_12_bit_jpeg_is_refused(tmp_path, change, capfd):
    data = pydicom.dcmread(PYDICOM_FILES / "JPGExtended.dcm")
    for key, value in change.items():
        setattr(data, key, pydicom.encaps.encapsulate(value) if key == "PixelData" else value)
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(UnreadableImage, match="damaged"):
        read_slice(tmp_path / "a.dcm")
    assert capfd.readouterr() == ("", "")


def typed(values):
    return {"ImageType": values.split("|")}


def described(description):
    return {"SeriesDescription": description, "SpecificCharacterSet": "ISO_IR 192"}


SCOUT_NAMES = [
    *(
        "localizer",
        "AAHead_Scout_MPR_sag",
        "AAHScout",
        "3-Plane Loc",
        "3PlaneLoc SSFSE",
        "SURVEY",
        "SmartBrain",
    ),
    *("Localiser", "Lokalisator", "LOCALIZADOR", "Repérage", "Übersicht", "Scanogram", "Locator", "定位像"),
]
SCAN_NAMES = [
    *("T1 post scout-based", "Ax T1 stereotactic localizer", "t2_tse_tra", "Metastasis survey FLAIR"),
    *("BLOCK", "local tumour", "MPR 3 plane", "sT1W_3D autopilot", ""),
]


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        *((described(name), "scouts") for name in SCOUT_NAMES),
        *((described(name), None) for name in SCAN_NAMES),
        ({"ProtocolName": "localizer"}, "scouts"),
        ({"ProtocolName": "Brain with scout", "SeriesDescription": "Ax FSE"}, None),
        (typed("ORIGINAL|PRIMARY|P|ND"), "phase"),
        (typed("ORIGINAL|PRIMARY|PHASE MAP|P|FFE"), "phase"),
        (typed("ORIGINAL|PRIMARY|R_FFE|R|FFE"), "phase"),
        (typed("ORIGINAL|PRIMARY|I_SE|I|SE"), "phase"),
        (typed("ORIGINAL|PRIMARY|M|ND|MOSAIC"), "mosaics"),
        (typed("DERIVED|PRIMARY|MIP_SAG|ND"), "projections"),
        (typed("ORIGINAL|PRIMARY|MNIP|NORM"), "projections"),
        (typed("DERIVED|SECONDARY|PROJECTION IMAGE|CSA MIP"), "projections"),
        (typed("DERIVED|PRIMARY|PJN"), "projections"),
        (typed("ORIGINAL|PRIMARY|M|NORM|DIS2D"), None),
        (typed("ORIGINAL|PRIMARY|M_IR|M|IR"), None),
        (typed("DERIVED|PRIMARY|DIXON|IN_PHASE"), None),
        (typed("DERIVED|PRIMARY|IP|IP|DERIVED"), None),
        (typed("DERIVED|SECONDARY|MPR"), None),
        (typed("DERIVED|SECONDARY|REFORMATTED|AVERAGE"), None),
        (typed("DERIVED"), None),
    ],
    ids=str,
)
def test_what_is_no_scan_is_passed_over(write_dicom, tmp_path, tags, kind):
    write_dicom(tmp_path / "a/1", SLICE)
    write_dicom(tmp_path / "a/2", SLICE, **tags)
    manifest = Source(str(tmp_path)).load()
    assert len(manifest.scans) == len(find_inputs([tmp_path], VERSION).names) == (1 if kind else 2)
    assert (f"Passed over 1 file(s) that are {kind}" in " ".join(manifest.notes)) == bool(kind)
    assert len(Source(str(tmp_path), version=1).load().scans) == 2


def test_ge_names_phase_in_a_private_element(write_dicom, tmp_path):
    for component in range(4):
        data = pydicom.dcmread(file := write_dicom(tmp_path / f"a/{component}", SLICE))
        data.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", component)
        data.save_as(file)
    assert [scan.path for scan in Source(str(tmp_path)).load().scans] == ["a/0"]


@pytest.mark.parametrize(
    ("counts", "kept"),
    [((1, 1, 1), 0), ((3, 5, 3), 0), ((1, 1, 9), 0), ((12, 0, 1), 12), ((3, 0, 0), 3), ((20, 20, 20), 60)],
)
def test_scouts_are_known_by_their_planes(write_dicom, write_enhanced, tmp_path, counts, kept):
    planes = [
        plane for plane, count in zip((AXIAL, CORONAL, SAGITTAL), counts, strict=True) for _ in range(count)
    ]
    for number, plane in enumerate(planes):
        write_dicom(tmp_path / f"a/{number}", SLICE, ImageOrientationPatient=plane, SeriesInstanceUID="1.2")
    write_enhanced(tmp_path / "b/all", [SLICE] * len(planes), [frame([0, 0, 0], plane) for plane in planes])
    for number, plane in enumerate((AXIAL, CORONAL, SAGITTAL)):
        tags = {"SeriesInstanceUID": "1.2", "SeriesNumber": number}
        write_dicom(tmp_path / f"c/{number}", SLICE, ImageOrientationPatient=plane, **tags)
    labels = [scan.label for scan in Source(str(tmp_path), slices="all").load().scans]
    assert [labels.count(label) for label in "abc"] == [kept, kept, 3]


def test_a_scout_is_used_only_when_it_is_named(write_dicom, trained, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    scan = write_dicom(tmp_path / "a/1", SLICE)
    scout = write_dicom(tmp_path / "a/2", SLICE, SeriesDescription="SECRET localizer")
    assert fibonet.predict(trained.folder, tmp_path).paths == [scan.as_posix()]
    assert "Passed over 1 file(s) that are scouts" in caplog.text and "SECRET" not in caplog.text
    assert fibonet.predict(trained.folder, scout).paths == [scout.as_posix()]
    for row, used in (("a", "a/1"), ("a/2", "a/2")):
        (tmp_path / "rows.csv").write_text(f"path,label\n{row},a\n")
        assert [scan.path for scan in Source(str(tmp_path / "rows.csv")).load().scans] == [used]
