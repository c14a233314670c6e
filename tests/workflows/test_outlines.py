"""`predict --outlines` and the areas. The locator marks what is bright, so the expected mask is known."""

import csv
import itertools
import tracemalloc
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from PIL import ExifTags, Image

import fibonet
from fibonet.cli.main import main
from fibonet.data.manifests.masks import read_mask
from fibonet.data.outlines import THRESHOLD
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.inference.slices import batches
from fibonet.inference.tumours import located_answers
from fibonet.readers.base import VERSION
from fibonet.readers.pictures import decode_grey
from fibonet.readers.reading import read_slice

TILT = nibabel.eulerangles.euler2mat(0.2, -0.1, 0.15)
AXES = [sign * axis for axis in np.eye(3) for sign in (1, -1)]
ORIENTATIONS = [(row, column) for row, column in itertools.product(AXES, AXES) if row @ column == 0]
SECRET = "Zebediah"


class BrightFinder:
    """Outlines the lesion of a `head`, which is 250 in tissue of 100."""

    locates = True
    classes = ("glioma", "no_tumor")
    preprocessing = Preprocessing(128)
    familiarity = None
    healthy = ("no_tumor",)
    probabilities = (0.9, 0.1)

    def locate_images(self, images):
        for batch in batches(images, 4):
            # Without a lesion, the stretch makes the tissue itself white.
            has_lesion = (batch > 178).mean(axis=(1, 2), keepdims=True) < 0.25
            maps = THRESHOLD * np.clip(1 + (batch - 178.0) / 77, 0, 2) * has_lesion
            # Like a real locator, it may see things in a blank.
            maps[batch.max(axis=(1, 2)) == 0] = 1
            yield np.tile(np.float32(self.probabilities), (len(batch), 1)), maps.astype(np.float32)

    def answer(self, inputs, outlines=None):
        settings = self.classes, self.preprocessing, self.familiarity
        return located_answers(inputs, self.locate_images, *settings, outlines)


@pytest.fixture
def finder(monkeypatch):
    finder = BrightFinder()
    monkeypatch.setattr("fibonet.workflows.predict.load_predictor", lambda *_: finder)
    return finder


@pytest.fixture
def predict(finder):
    return lambda inputs, outlines="out", output=None: fibonet.predict(
        "run", inputs, output, outlines=outlines
    )


def head(*shape):
    """Pixels, and the mask of an L-shaped lesion that no flip or turn maps onto itself."""

    def part(*edges):
        return tuple(slice(round(a * n), round(b * n)) for (a, b), n in zip(edges, shape, strict=False))

    pixels, mask = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    pixels[part(*[(0.1, 0.9)] * 3)] = 100
    mask[part((0.2, 0.6), (0.2, 0.35), (0.5, 0.8))] = True
    mask[part((0.2, 0.35), (0.2, 0.5), (0.5, 0.7))] = True
    pixels[mask] = 250
    return pixels, mask


def dice(one, other):
    assert one.shape == other.shape
    return 2 * np.sum((one > 0) & (other > 0)) / (np.count_nonzero(one) + np.count_nonzero(other))


def picture(name):
    return np.asarray(Image.open(Path("out", name)))


def save(name, pixels=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(head(40, 50)[0] if pixels is None else pixels).save(name, **options)
    return name


def item(**elements):
    data = pydicom.Dataset()
    data.update(elements)
    return [data]


def save_dicom(name, pixels, **tags):
    data = item(SOPClassUID=pydicom.uid.MRImageStorage, PatientName=SECRET, SeriesDescription=SECRET)[0]
    data.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8)
    data.update(tags)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    data.save_as(name, enforce_file_format=True)
    return name


def rounded(*vectors):
    return np.round(np.concatenate(vectors), 6).tolist()


def test_a_large_cropped_jpeg_gets_a_mask_of_its_full_size(finder, predict):
    finder.preprocessing = Preprocessing(128, crop=True)
    pixels, mask = (np.pad(part, ((30, 270), (500, 101))) for part in head(800, 900))
    answers = predict(save("scan.jpg", pixels, quality=95))
    assert answers.outlines == ["scan.png"]
    assert set(np.unique(picture("scan.png"))) == {0, 255}
    assert dice(picture("scan.png"), mask) > 0.96
    assert answers.tumour_pixels == [np.count_nonzero(picture("scan.png"))]
    assert predict("scan.jpg", outlines=None).tumour_pixels == pytest.approx(answers.tumour_pixels, rel=0.02)


def test_a_small_tumour_in_a_large_scan_is_counted_exactly(predict):
    pixels = head(900, 700)[0].clip(0, 100)
    pixels[300:340, 200:235] = 250
    unwritten = predict(save("scan.png", pixels), outlines=None).tumour_pixels
    assert unwritten == predict("scan.png").tumour_pixels == pytest.approx([40 * 35], rel=0.15)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_a_picture_is_outlined_as_a_viewer_shows_it(predict, suffix, orientation, turns):
    pixels, mask = head(120, 200)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"compression": "tiff_lzw"} if suffix == "tif" else {"quality": 95}
    answers = predict(scan := save(f"scan.{suffix}", pixels, exif=exif, dpi=(72, 72), **options))
    assert dice(read_mask(Path("out/scan.png"), Path(scan), VERSION), np.rot90(mask, turns)) > 0.95
    assert answers.tumour_mm2 == [None]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("spacing", [(0.8, 1.1, 1.3), (-0.8, 0.5, -4), (0.7, -5, 0.9)])
def test_a_nifti_mask_lies_in_the_inputs_space(predict, order, spacing):
    voxels, mask = head(30, 40, 20)
    steps = TILT @ np.eye(3)[:, order] * spacing
    image = nibabel.Nifti1Image(voxels.astype(np.int16), nibabel.affines.from_matvec(steps, [5, -7, 9]))
    image.header["descrip"] = SECRET
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", SECRET.encode()))
    nibabel.save(image, "scan.nii")
    answers = predict("scan.nii")

    written = nibabel.load("out/scan.nii.gz")
    assert set(answers.outlines) == {"scan.nii.gz"}
    assert written.get_data_dtype() == np.uint8
    np.testing.assert_array_equal(written.dataobj, mask)
    np.testing.assert_array_equal(written.affine, nibabel.load("scan.nii").affine)
    assert SECRET.encode() not in written.to_bytes()

    # Thick slices keep their plane, and other volumes are cut from foot to head.
    sizes = np.abs(spacing)
    across = sizes.argmax() if sizes.max() > 3 else order.index(2)
    largest = np.moveaxis(mask, across, 0).sum(axis=(1, 2)).max()
    assert (answers.paths[-1], answers.tumour_pixels[-1]) == ("scan.nii", largest)
    assert answers.tumour_mm2[-1] == pytest.approx(largest * sizes.prod() / sizes[across], rel=1e-5)
    assert answers.tumour_found[0] is False
    assert answers.tumour_found[-1] is True


@pytest.mark.parametrize(("unit", "step"), [("meter", 0.002), ("mm", 2), ("micron", 2000), ("unknown", 2)])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("rest", [(), (1, 1)])
def test_a_nifti_files_unit_shape_and_qform_are_kept(predict, unit, step, kind, rest):
    pixels, mask = (part.reshape(40, 50, *rest) for part in head(40, 50))
    image = kind(pixels, None)
    image.set_qform(np.diag([step, -step, step, 1]), "scanner")
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, "scan.nii.gz")
    assert predict("scan.nii.gz").tumour_mm2[-1] == pytest.approx(4 * mask.sum(), rel=1e-5)
    written = nibabel.load("out/scan.nii.gz")
    np.testing.assert_array_equal(written.dataobj, mask)
    np.testing.assert_array_equal(written.affine, nibabel.load("scan.nii.gz").affine)
    assert (written.header.get_xyzt_units()[0], written.header["sform_code"]) == (unit, 0)


def assert_same_space(image, other):
    for measure in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(image, measure)(), getattr(other, measure)(), atol=1e-3)


def test_a_metaimage_gets_a_nifti_mask_in_its_space(predict):
    voxels, mask = head(20, 30, 40)
    image = SimpleITK.GetImageFromArray(voxels)
    image.SetDirection((TILT @ [[0, -1, 0], [1, 0, 0], [0, 0, -1]]).ravel())
    image.SetSpacing((0.5, 0.7, 3))
    image.SetOrigin((4, -5, 6))
    SimpleITK.WriteImage(image, "scan.mha")
    assert predict("scan.mha").tumour_mm2[-1] == pytest.approx(0.35 * mask.sum(axis=(1, 2)).max())
    written = SimpleITK.ReadImage("out/scan.nii.gz")
    assert_same_space(written, image)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(written), mask)


def test_named_slices_fill_only_their_part_of_the_volume(predict):
    voxels, mask = head(30, 40, 20)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), "scan.nii")
    answers = predict(["scan.nii#012", save("other.png"), "scan.nii#015"])
    assert answers.outlines == ["scan.nii.gz", "other.png", "scan.nii.gz"]
    expected = mask & np.isin(np.arange(20), [11, 14])
    np.testing.assert_array_equal(nibabel.load("out/scan.nii.gz").dataobj, expected)


def test_a_dicom_mask_lies_over_the_stored_pixels(predict):
    pixels, mask = head(40, 50)
    for number, directions in enumerate(ORIENTATIONS):
        tags = {"ImageOrientationPatient": rounded(*directions), "PixelSpacing": [0.5, 0.8]}
        save_dicom(f"scans/1.2.{number}", pixels, **tags)
    answers = predict("scans")
    assert answers.tumour_mm2 == pytest.approx([0.4 * mask.sum()] * len(ORIENTATIONS))
    for path, name in zip(answers.paths, answers.outlines, strict=True):
        assert name == f"{Path(path).name}.png"
        np.testing.assert_array_equal(picture(name), 255 * mask)
        as_read = read_mask(Path(path), Path(path), VERSION)
        assert as_read[read_mask(Path("out", name), Path(path), VERSION)].all()
    assert predict(save_dicom("bare.dcm", pixels)).tumour_mm2 == [None]


@pytest.mark.parametrize("directions", ORIENTATIONS[::5])
def test_a_series_also_gets_a_volume_in_patient_space(predict, directions):
    voxels, mask = head(10, 40, 50)
    along_row, down_column = (TILT @ axis for axis in directions)
    tags = {"ImageOrientationPatient": rounded(along_row, down_column), "PixelSpacing": [0.5, 0.8]}
    for number, level in enumerate(np.random.default_rng(0).permutation(10)):
        position = rounded(3 * level * np.cross(along_row, down_column) + [1, 2, 3])
        save_dicom(
            f"a/{number}.dcm", voxels[level], ImagePositionPatient=position, SeriesInstanceUID="1", **tags
        )
    assert predict("a").outlines[-1] == "series.nii.gz"
    written = SimpleITK.ReadImage("out/series.nii.gz")
    assert_same_space(written, SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames("a")))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(written), mask)

    save_dicom("a/far.dcm", voxels[0], ImagePositionPatient=[90, 70, 80], SeriesInstanceUID="1", **tags)
    assert predict("a", outlines="uneven").outlines[-1] == ""


@pytest.mark.parametrize("directions", ORIENTATIONS[::3])
@pytest.mark.parametrize("gaps", [[1] * 19, [-4] * 19, [3, 7] * 9 + [3]])
def test_each_frame_gets_a_mask_over_its_stored_pixels(predict, directions, gaps):
    voxels, mask = head(20, 30, 40)
    order = np.random.default_rng(0).permutation(20)
    positions = np.outer(np.cumsum([0, *gaps]), np.cross(*directions))
    shared = item(
        PixelMeasuresSequence=item(PixelSpacing=[0.9, 1.1]),
        PlaneOrientationSequence=item(ImageOrientationPatient=rounded(*directions)),
    )
    frames = [item(PlanePositionSequence=item(ImagePositionPatient=rounded(positions[n])))[0] for n in order]
    tags = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": frames}
    answers = predict(save_dicom("scan.dcm", voxels[order], **tags))

    written = [picture(f"scan_frames/{number:03}.png") for number in range(1, 21)]
    np.testing.assert_array_equal(written, 255 * mask[order])
    assert answers.outlines[-1] == ("scan.nii.gz" if len(set(gaps)) == 1 else "scan_frames")
    if answers.outlines[0].endswith(".png"):
        assert answers.tumour_pixels[:-1] == [np.count_nonzero(picture(n)) for n in answers.outlines[:-1]]
        for name, outline in zip(answers.paths[:-1], answers.outlines[:-1], strict=True):
            scan = np.asarray(decode_grey(read_slice(Path(name)), 512))
            tumour = scan >= voxels[mask > 0].min()
            np.testing.assert_array_equal(read_mask(Path("out", outline), Path(name), VERSION), tumour)
    if gaps[0] == 1:
        # Cut anew into axial slices, 1, 0.9 or 1.1 mm thick.
        thickness = np.abs([np.cross(*directions)[2], directions[1][2], directions[0][2]]) @ [1, 0.9, 1.1]
        assert sum(answers.tumour_mm2[:-1]) * thickness == pytest.approx(0.99 * mask.sum())
    else:
        assert sum(answers.tumour_mm2[:-1]) == pytest.approx(0.99 * mask.sum())


def test_names_differ_and_stay_in_the_folder(predict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a/x.png", "b/x.png", "b/x.jpg", "b/x.jpg.png", "b/y.png/z.png", "b/y.jpg", f"{'n' * 251}.png"]
    for number, name in enumerate(names):
        save(name, head(40 + number, 50)[0])
    with zipfile.ZipFile("more.zip", "w") as archive:
        archive.write("a/x.png")
    Path("here").mkdir()
    monkeypatch.chdir("here")
    answers = predict([tmp_path / names[0], *(f"../{name}" for name in names[1:]), "../more.zip"])
    assert [len(picture(name)) for name in answers.outlines] == [*range(40, 47), 40]
    assert answers.outlines[:3] == ["a/x.png", "b/x.png.png", "b/x.jpg.png"]
    assert answers.outlines[-1] == "more.zip/a/x.png"
    written = {file.relative_to("out").as_posix() for file in Path("out").rglob("*") if file.is_file()}
    assert written == set(answers.outlines)


def test_nothing_is_replaced_or_put_among_the_inputs(finder, predict):
    inputs = [Path(save(f"data/{name}/scan.jpg")).parent for name in "ab"]
    precious = Path(save("taken/b/scan.png")).read_bytes()
    Path("blocked").mkdir()
    Path("blocked/b").touch()
    before = set(Path().rglob("*"))
    finder.locate_images = None
    for folder in ("taken", "taken/b/scan.png", "blocked", "data/a/masks", "data/b", "data"):
        with pytest.raises(FibonetError, match="--outlines"):
            predict(inputs, folder)
    with pytest.raises(FibonetError, match="Give two names"):
        predict(inputs, "same", "same")
    assert set(Path().rglob("*")) == before
    assert Path("taken/b/scan.png").read_bytes() == precious


def test_the_table_has_the_new_columns_and_unreadable_files_have_no_mask(predict):
    save("scans/a.png")
    Path("scans/b.png").write_text("no picture")
    Path("scans/c.nii").write_text("no volume")
    save_dicom("scans/d.dcm", head(40, 50)[0], PixelSpacing=[2, 2])
    for folder in ("first", "out"):
        with pytest.raises(FibonetError, match="Cannot read 2"):
            predict("scans", folder, "table.csv")
    with Path("table.csv").open() as file:
        rows = [row[6:] for row in csv.reader(file)]
    area = head(40, 50)[1].sum()
    assert rows == [
        ["tumour_found", "tumour_pixels", "tumour_mm2", "outline"],
        ["true", str(area), "", "a.png"],
        ["true", str(area), str(4 * area), "d.png"],
    ]
    assert sorted(file.name for file in Path("out").iterdir()) == ["a.png", "d.png"]
    with pytest.raises(FibonetError, match="Cannot read 1"):
        predict("scans/c.nii", "none")


def test_a_class_without_its_tumour_is_marked_unless_it_is_healthy(finder, capsys):
    scans = [save("ill.png"), save("well.png", head(40, 50)[0].clip(0, 100))]
    assert main(["predict", "run", *scans]) == 0
    printed = capsys.readouterr()
    assert printed.out == "ill.png\tglioma\t0.900\nwell.png\tglioma\t0.900\tno tumour found\n"
    assert printed.err == "No tumour found, so do not trust their classes: well.png.\n"
    finder.probabilities = (0.2, 0.8)
    assert main(["predict", "run", "well.png"]) == 0
    assert capsys.readouterr() == ("well.png\tno_tumor\t0.800\n", "")


def test_memory_does_not_grow_with_the_number_of_volumes(predict):
    image = nibabel.Nifti1Image(head(256, 256, 10)[0], np.eye(4))
    peaks = []
    for count in (12, 24):
        for number in range(count):
            nibabel.save(image, f"{count}_{number}.nii.gz")
        tracemalloc.start()
        predict(sorted(Path().glob(f"{count}_*")))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 6 * 256 * 256 * 10


def test_a_volume_is_judged_by_its_familiar_slices_and_noise_has_no_outline(finder, predict, trained):
    familiarity = fibonet.load_predictor(trained.folder, "cpu").data.familiarity
    finder.preprocessing, finder.familiarity = Preprocessing(32), familiarity
    slices = [draw_phantom("no_lesion", patient, size=64)[0] for patient in (1, 5, 9)]
    slices += [head(64, 64)[0], np.random.default_rng(0).integers(0, 9, (64, 64), np.uint8)]
    maps = np.zeros((5, 32, 32), np.float32)
    maps[3:, 8:20, 8:20] = 1
    finder.locate_images = lambda images: [(np.float32([[0.9, 0.1] for _ in images]), maps)]
    nibabel.save(nibabel.Nifti1Image(np.transpose(slices), np.diag([-1, -1, 1, 1])), "scan.nii")
    answers = predict("scan.nii")
    assert answers.unfamiliar[3:] == [True, True, False]
    assert answers.tumour_found == [False, False, False, True, False, False]
    assert nibabel.load("out/scan.nii.gz").get_fdata().any(axis=(0, 1)).tolist() == answers.tumour_found[:5]


def test_a_trained_network_writes_its_own_outlines_and_keeps_its_probabilities(trained, phantoms):
    files = sorted(phantoms.parent.glob("images/*/*.png"))
    answers = fibonet.predict(trained.folder, files, None, "cpu", "out")
    plain = fibonet.load_predictor(trained.folder, "cpu").predict_files(files)
    np.testing.assert_allclose(answers.probabilities, plain, atol=1e-6)
    assert answers.outlines == [f"{file.parent.name}/{file.name}" for file in files]
    assert answers.tumour_pixels == [np.count_nonzero(picture(name)) for name in answers.outlines]
