"""NRRD, Analyze and NumPy files. The same voxels in NIfTI give the expected slices."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from fibonet.data.manifests.masks import masks_among, read_mask
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.inference.outline_files import OutlineFiles
from fibonet.readers.base import VERSION, UnreadableImage
from fibonet.readers.inputs import find_inputs
from fibonet.readers.pictures import as_float_image
from fibonet.readers.reading import read_slice, read_stack
from fibonet.readers.sources import SliceSources

SLICES = np.stack([draw_phantom("ring_lesion", 0, level, size=32)[0][:, 2:30] for level in range(5)])
MASKS = np.zeros_like(SLICES)
MASKS[3:, 9:12, 5:12] = 1
LPS, LAS = np.diag([-1.0, -1, 1, 1]), np.diag([-1.0, 1, 1, 1])
RANDOM = np.random.default_rng(0)
NOTHING = np.zeros((5, 32, 32), bool)


def by_itk(file, slices):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(slices), str(file), useCompression=True)


def turned_nrrd(file, slices):
    image = SimpleITK.DICOMOrient(SimpleITK.GetImageFromArray(slices), "IRA")
    SimpleITK.WriteImage(image, str(file))


def analyze(file, slices):
    nibabel.AnalyzeImage(slices[:, ::-1].T, LAS).to_filename(file)


def mixed_pair(file, slices):
    analyze(plain := file.with_suffix(".img"), slices)
    plain.with_suffix(".Img.GZ").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    plain.with_suffix(".hdr").rename(file)


WRITERS = {
    "a.nii": lambda file, slices: nibabel.Nifti1Image(slices.T, LPS).to_filename(file),
    "a.nrrd": turned_nrrd,
    "a.nhdr": by_itk,
    "a.hdr": analyze,
    "a.HDR": mixed_pair,
    "spm.hdr": lambda file, slices: nibabel.Spm2AnalyzeImage(slices.T, LPS).to_filename(file),
    "pair.hdr": lambda file, slices: nibabel.Nifti1Pair(slices.T, LPS).to_filename(file),
    "pair2.hdr": lambda file, slices: nibabel.Nifti2Pair(slices.T, LPS).to_filename(file),
    "first.npy": np.save,
    "last.npy": lambda file, slices: np.save(file, slices.T),
    "a.npz": np.savez_compressed,
}


def placed(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def rows(root, **settings):
    scans = Source(str(root), **settings).load().scans
    return [(scan.path, scan.mask) for scan in scans if not scan.is_context]


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_slices_and_outlines_in_its_own_space(name, tmp_path):
    WRITERS[name](file := placed(tmp_path / "in" / name), SLICES)
    for given in ([file.parent], sorted(file.parent.iterdir())):
        found = find_inputs(given, VERSION)
        assert list(found.volumes) == [file.as_posix()] and not found.failures
    assert [read_slice(path) for path in found.names] == list(map(as_float_image, SLICES))

    files = OutlineFiles(tmp_path / "out", found, sources := SliceSources(VERSION))
    for path, mask in zip(found.names, MASKS, strict=True):
        files.add(path, mask > 0)
    outline = tmp_path / "out" / f"{file.stem}.nii.gz"
    np.testing.assert_array_equal(read_stack(outline, VERSION), MASKS)
    assert nibabel.load(outline).shape == sources.of(path).block.shape
    assert sources.of(path).block.pixel_area == (None if ".np" in name else 1)


@pytest.mark.parametrize(
    ("kind", "mask"),
    [
        ("a.nrrd", "p1.seg.nrrd"),
        ("a.nhdr", "p1-label.nhdr"),
        ("a.hdr", "p1_seg.hdr"),
        ("last.npy", "p1_mask.npy"),
        ("first.npy", "masks/p1.npy"),
    ],
)
def test_a_volume_gets_the_mask_beside_it(kind, mask, tmp_path):
    scan = f"ill/p1{Path(kind).suffix}"
    WRITERS[kind](placed(tmp_path / scan), SLICES)
    WRITERS[kind](placed(tmp_path / "ill" / mask), MASKS > 0 if "npy" in kind else MASKS)
    assert rows(tmp_path) == [(f"{scan}#00{n}", f"ill/{mask}#00{n}") for n in (4, 5)]


def test_slicers_layers_are_merged(tmp_path):
    layers = np.stack([MASKS, np.roll(MASKS, 1, axis=2)], axis=-1)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(layers, True), str(file := tmp_path / "a.seg.nrrd"))
    np.testing.assert_array_equal(read_stack(file, VERSION), layers.max(axis=-1))


def test_either_file_of_a_pair_may_be_named(tmp_path):
    analyze(tmp_path / "a.hdr", SLICES)
    np.testing.assert_array_equal(read_stack(tmp_path / "a.img", VERSION), SLICES)
    (tmp_path / "manifest.csv").write_text("path,label\na.hdr,ill\na.img,ill\n")
    assert len(rows(tmp_path, slices="all")) == len(SLICES)


@pytest.mark.parametrize(("name", "lost"), [("a.hdr", "a.img"), ("a.nhdr", "a.raw.gz")])
def test_a_header_without_its_voxels_says_so(name, lost, tmp_path):
    WRITERS[name](tmp_path / name, SLICES)
    (tmp_path / lost).unlink()
    assert "beside it" in find_inputs([tmp_path], VERSION).failures[tmp_path / name]


def test_a_dicom_file_named_img_stays_dicom(write_dicom, tmp_path):
    write_dicom(placed(tmp_path / "ill/1.img"), SLICES[0])
    assert rows(tmp_path) == rows(tmp_path, version=1) == [("ill/1.img", "")]
    assert read_slice(tmp_path / "ill/1.img") == as_float_image(SLICES[0])


def test_2d_arrays_are_used_like_pictures(tmp_path):
    folder = placed(tmp_path / "ill/masks/4.npy").parent.parent
    for name in ("1", "2", "4"):
        np.save(folder / name, SLICES[4])
    Image.fromarray(SLICES[4]).save(folder / "3.png")
    for name in ("1_mask", "3_seg", "masks/4"):
        np.save(folder / name, MASKS[4] > 0)
    Image.fromarray(MASKS[4]).save(folder / "2_mask.png")
    np.savez(folder / "5", image=SLICES[4], mask=MASKS[4], label=1)
    np.save(folder / "labels", np.arange(5))
    np.save(folder / "features", RANDOM.random((5, 512)))

    manifest = Source(str(tmp_path)).load()
    masks = ["1_mask.npy", "2_mask.png", "3_seg.npy", "masks/4.npy", "5.npz#mask"]
    assert [(scan.mask, scan.patient) for scan in manifest.scans] == [(f"ill/{name}", "") for name in masks]
    assert "features.npy, ill/labels.npy" in " ".join(manifest.notes)
    for scan, file in zip(manifest.scans, manifest.files, strict=True):
        np.testing.assert_array_equal(read_mask(tmp_path / scan.mask, file, VERSION), MASKS[4])
        assert SliceSources(VERSION).of(file) is None
    assert list(find_inputs([tmp_path], VERSION, masks_among).names) == manifest.files


def test_an_npz_volume_holds_its_mask(tmp_path):
    np.savez(placed(tmp_path / "ill/p1.npz"), data=SLICES.T, label=MASKS.T, affine=LPS, notes={"a": 1})
    assert rows(tmp_path) == [(f"ill/p1.npz#00{n}", f"ill/p1.npz#mask#00{n}") for n in (4, 5)]
    assert read_slice(tmp_path / "ill/p1.npz#mask#004") == as_float_image(MASKS[3])


@pytest.mark.parametrize("channel", [1, 3])
def test_a_volume_may_have_one_channel_and_a_mask_in_another_language(channel, tmp_path):
    np.save(placed(tmp_path / "ill/p1.npy"), np.expand_dims(SLICES, channel))
    np.save(tmp_path / "ill/p1_mascara.npy", MASKS)
    assert rows(tmp_path) == [(f"ill/p1.npy#00{n}", f"ill/p1_mascara.npy#00{n}") for n in (4, 5)]


def test_an_array_is_no_mask_for_a_volume_that_is_stored_another_way_up(tmp_path):
    analyze(placed(tmp_path / "ill/p1.hdr"), SLICES)
    np.save(tmp_path / "ill/p1_mask.npy", MASKS[:, ::-1].T)
    with pytest.raises(FibonetError, match="save both in one format"):
        rows(tmp_path)


@pytest.mark.parametrize(
    "changed",
    [
        lambda pixels: pixels[..., None],
        lambda pixels: pixels[None],
        lambda pixels: np.dstack([pixels] * 3),
        lambda pixels: pixels * 1e200,
        lambda pixels: pixels * 1e-200,
        lambda pixels: (pixels - 90.0).astype(">f2"),
        lambda pixels: np.where(pixels > 0, pixels / 255, np.nan),
    ],
)
def test_a_slice_may_have_channels_and_any_range(changed, tmp_path):
    np.save(file := tmp_path / "a.npy", changed(SLICES[0]))
    image = Preprocessing(32).image
    np.testing.assert_allclose(image(read_slice(file)), image(as_float_image(SLICES[0])), atol=1)


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ({"x": np.arange(40)}, "no scan"),
        ({"x": RANDOM.random((40, 64))}, "a table of numbers"),
        ({"x": np.array([{}])}, "pickled"),
        ({"x": np.zeros((6, 32, 32, 3), bool)}, "several scans or sequences"),
        ({"x": np.zeros((32, 32, 32), bool)}, "any axis"),
        ({"x": np.zeros((32, 32, 4), bool)}, "colours or sequences"),
        ({"x": np.zeros((1100, 16, 16), bool)}, "1,100 slices"),
        ({"x": SLICES[0, :28] * RANDOM.random((40, 1, 1))}, "unrelated slices"),
        ({"x": SLICES, "y": np.arange(5)}, "list of labels"),
        ({"t1": SLICES, "t2": SLICES}, "key 'image'"),
        ({"image": SLICES, "mask": NOTHING}, "another shape"),
    ],
)
def test_what_is_not_one_scan_is_refused(arrays, reason, tmp_path):
    np.savez(file := tmp_path / "a.npz", **arrays)
    with pytest.raises(UnreadableImage, match=reason):
        read_slice(file) if "table" in reason else read_stack(file, VERSION)


def test_labels_beside_an_array_show_a_data_set(tmp_path):
    np.save(tmp_path / "X_train.npy", SLICES)
    np.save(tmp_path / "y_train.npy", np.eye(5, 3))
    assert "list of labels" in find_inputs([tmp_path], VERSION).failures[tmp_path / "X_train.npy"]


def test_a_huge_header_is_refused_unread(tmp_path):
    shape = (900, 9000, 9000)
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 900 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    (header := nibabel.AnalyzeHeader()).set_data_shape(shape)
    (tmp_path / "a.hdr").write_bytes(header.binaryblock)
    (tmp_path / "a.img").touch()
    failures = find_inputs([tmp_path], VERSION).failures
    assert ["the limit" in reason for reason in failures.values()] == [True] * 3


@pytest.mark.parametrize("name", ["a.nrrd", "a.hdr", "first.npy", "a.npz"])
def test_damage_is_reported_quietly_and_unseen_by_version_1(name, make_tree, tmp_path, capfd):
    make_tree("ill/1.png", "well/1.png")
    root = tmp_path / "data"
    before = rows(root, version=1)
    WRITERS[name](file := root / "ill" / name, SLICES)
    np.save(root / "well/2.npy", SLICES[0])
    whole = file.read_bytes()
    for content in (b"", whole[:60], whole[: len(whole) // 2]):
        file.write_bytes(content)
        assert rows(root, version=1) == before
        with pytest.raises(FibonetError, match=f"{name}: damaged"):
            rows(root)
    assert capfd.readouterr() == ("", "")


def test_2d_masks_in_a_folder_are_no_inputs_unless_named(make_tree, tmp_path, caplog):
    make_tree("x.png", "x_mask.png", "masks/x.png")
    root = tmp_path / "data"
    assert list(find_inputs([root], VERSION, masks_among).names) == [root / "x.png"]
    assert "masks/x.png, x_mask.png" in caplog.text
    assert root / "x_mask.png" in find_inputs([root, root / "x_mask.png"], VERSION, masks_among).names
