"""Slices whose masks are empty, and masks that lie beside their scans."""

import io

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import fibonet
from fibonet.data.manifests.masks import decode_mask, read_mask
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom, write_phantoms
from fibonet.data.preprocessing import VERSION
from fibonet.data.splitting.splits import load_split

SLICE, MASK = draw_phantom("ring_lesion", 0, size=48)
NOISE = np.random.default_rng(0).integers(0, 4, MASK.shape, np.uint8)


def write(file, pixels):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(np.asarray(pixels).T, np.eye(4)), file)
    else:
        Image.fromarray(pixels).save(file)
    return file


def listed(root, rows, **options):
    (root / "rows.csv").write_text("path,label,mask\n" + "\n".join(rows))
    return Source(str(root / "rows.csv"), **options).load()


def excluded(manifest):
    return [scan.path for scan in manifest.scans if scan.split == "excluded"]


@pytest.mark.parametrize(
    ("suffix", "marked", "empty"),
    [("png", MASK, 0 * MASK), ("png", MASK // 255, 0 * MASK), ("jpg", MASK, NOISE), ("webp", MASK, NOISE)],
)
def test_only_a_tumour_class_loses_slices(tmp_path, suffix, marked, empty):
    write(tmp_path / f"marked.{suffix}", marked)
    write(tmp_path / f"empty.{suffix}", empty)
    pairs = [
        ("glioma", "marked"),
        ("glioma", "empty"),
        ("normal", "marked"),
        ("normal", "empty"),
        ("b", "empty"),
    ]
    rows = [f"{n}.png,{label},{mask}.{suffix}" for n, (label, mask) in enumerate(pairs)] + ["5.png,glioma,"]
    for number in range(6):
        write(tmp_path / f"{number}.png", SLICE)
    manifest = listed(tmp_path, rows)
    assert excluded(manifest) == ["1.png"]
    assert manifest.notes[0].startswith("Left out 1 slice(s) with an empty mask (1 of glioma)")
    for options in ({"slices": "central"}, {"slices": "all"}, {"version": 1}):
        assert not excluded(listed(tmp_path, rows, **options))


def test_jpeg_inside_a_tiff_is_noise_too():
    Image.fromarray(NOISE).save(content := io.BytesIO(), "TIFF", compression="jpeg")
    assert not decode_mask(content.getvalue()).any()


def test_every_kind_of_row(write_dicom, tmp_path):
    write(tmp_path / "empty.png", 0 * MASK)
    write_dicom(tmp_path / "a.dcm", SLICE)
    write_dicom(tmp_path / "b.dcm", SLICE)
    write_dicom(tmp_path / "mask.dcm", MASK // 255, PixelPaddingValue=0)
    for name in ("v", "w", "x"):
        write(tmp_path / f"{name}.nii", [SLICE] * 3)
    write(tmp_path / "seg.nii", [0 * MASK, MASK // 255, 0 * MASK])
    write(tmp_path / "none.nii", [0 * MASK] * 3)
    for name, mask in (("m", 0 * MASK), ("n", MASK)):
        savemat(
            tmp_path / f"{name}.mat", {"cjdata": {"image": SLICE, "tumorMask": mask, "label": 2, "PID": name}}
        )
    rows = ["a.dcm,g,empty.png", "b.dcm,g,mask.dcm", "m.mat,g,", "n.mat,g,", "x.nii,g,none.nii"]
    rows += [f"v.nii#00{n},g,seg.nii#00{n}" for n in (1, 2)] + [f"w.nii#00{n},g,seg.nii" for n in (2, 3)]
    manifest = listed(tmp_path, rows, central_share=0.3)
    assert excluded(manifest) == [
        "a.dcm",
        "m.mat",
        "v.nii#001",
        "w.nii#003",
        *(f"x.nii#00{n}" for n in (1, 2, 3)),
    ]
    assert len(manifest.scans) == 11


def test_an_unreadable_mask_is_named_and_its_slice_kept(tmp_path):
    write(tmp_path / "1.png", SLICE)
    manifest = listed(tmp_path, ["1.png,glioma,lost.png"])
    assert not excluded(manifest) and "Cannot read 1 mask(s)" in manifest.notes[0]


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("{c}/p1/{n}.tif", "{c}/p1/{n}_mask.tif"),
        ("images/{c}/{n}.jpg", "masks/{c}/{n}.png"),
        ("{c}/images/{n}.png", "{c}/Masks/{n}_seg.png"),
        ("{c}/{c}{n}.png", "masks/{c}{n}.png"),
        ("train/{c}/{c}{n}.png", "train/masks/{c}{n}.png"),
        ("{c}/p{n}/s.jpg", "{c}/p{n}/mask.png"),
        ("{c}/p{n}/IM1", "{c}/p{n}/SEG.tif"),
        ("{c}/IM{n}", "{c}/IM{n}_mask.png"),
        ("{c}/1.2.{n}", "{c}/masks/1.2.{n}.png"),
    ],
)
def test_masks_find_their_scans(write_dicom, tmp_path, scan, mask):
    pairs = {scan.format(c=c, n=n): (mask.format(c=c, n=n), n) for c in "ab" for n in (0, 1)}
    for path, (mask_path, number) in pairs.items():
        (write if path[-3:].isalpha() else write_dicom)(tmp_path / path, SLICE)
        write(tmp_path / mask_path, number * MASK)
    manifest = Source(str(tmp_path)).load()
    assert {s.path: (s.mask, s.split != "excluded") for s in manifest.scans} == pairs


def test_a_doubtful_mask_is_no_ones(tmp_path):
    for path in ("a/1.png", "b/1.png", "a/2.png", "masks/1.png"):
        write(tmp_path / path, SLICE)
    write(tmp_path / "a/2_mask.png", MASK[:20])
    manifest = Source(str(tmp_path)).load()
    assert [scan.mask for scan in manifest.scans] == [""] * 3
    assert "masks/1.png" in manifest.notes[0] and "a/2.png" in manifest.notes[1]


@pytest.mark.parametrize("root", ["", "rows.csv"])
def test_a_bare_mask_is_never_a_scan(tmp_path, root):
    scans = ["g/p0/s.jpg", "g/p1/1.png", "g/p1/2.png", "g/p2/s.png", "g/p3/s.png"]
    masks = {"g/p0/mask.png": MASK, "g/p1/seg.png": MASK, "g/p2/mask.png": MASK[:20]}
    masks |= {"g/p3/mask.png": MASK, "g/p3/s_mask.png": MASK} if not root else {}
    for path, pixels in (dict.fromkeys(scans, SLICE) | masks).items():
        write(tmp_path / path, pixels)
    (tmp_path / "rows.csv").write_text("path,label\ng/p0,g\ng/p1,g\ng/p2,g\ng/p3,g\n")
    manifest = Source(str(tmp_path / root)).load()
    assert [scan.path for scan in manifest.scans] == scans
    assert [scan.mask for scan in manifest.scans] == [
        "g/p0/mask.png",
        "",
        "",
        "",
        "" if root else "g/p3/s_mask.png",
    ]
    assert "named as masks, but of no scan here: g/p1/seg.png" in manifest.notes[0]
    assert "other proportions: g/p2/s.png" in manifest.notes[-1]
    assert "g/p0/mask.png" in [scan.path for scan in Source(str(tmp_path / root), version=1).load().scans]


def test_a_split_that_took_a_bare_mask_for_a_scan_still_serves(tmp_path):
    rows = [
        f"{label}/{part}{label}/{name}.png,{part}"
        for label in "ab"
        for part in ("train", "val", "test")
        for name in ("s", "mask")
    ]
    for row in rows:
        write(tmp_path / "data" / row.split(",")[0], SLICE)
    (tmp_path / "split.csv").write_text("\n".join(["path,split", *rows]))
    split = load_split(Source(str(tmp_path / "data")).load(), range(6), tmp_path / "split.csv")
    assert split.parts == ["test", "train", "val"] * 2
    assert split.notes[0].startswith("Passed over 6 file(s) of the split file that are masks")


def test_a_picture_as_mask_is_turned_with_its_dicom_scan(write_dicom, tmp_path):
    scan = write_dicom(tmp_path / "a.dcm", SLICE.T[::-1], ImageOrientationPatient=[0, 1, 0, -1, 0, 0])
    mask = write(tmp_path / "mask.png", MASK.T[::-1])
    np.testing.assert_array_equal(read_mask(mask, scan, VERSION), MASK > 0)


def test_they_are_in_no_part_and_in_no_external_test(quick_fit, trained, tmp_path):
    rows = write_phantoms(tmp_path / "data", patients_a_class=14, slices=2, size=64)
    emptied = {f"images/ring_lesion/P{patient:04}_1.png" for patient in range(2, 56, 4)}
    before = quick_fit(**{"data.root": rows, "trainer.max_epochs": 1})
    offered = set(fibonet.test(trained.folder, root=rows).predictions.paths)
    for path in emptied:
        write(rows.parent / path.replace("images", "masks"), np.zeros((64, 64), np.uint8))

    assert offered & emptied
    assert set(fibonet.test(trained.folder, root=rows).predictions.paths) == offered - emptied
    for options in ({}, {"data.split_file": before.folder / "split.csv"}):
        run = quick_fit(**{"data.root": rows, "trainer.max_epochs": 1} | options)
        lines = (run.folder / "split.csv").read_text().splitlines()
        assert {line.split(",")[0] for line in lines if line.endswith("excluded")} == emptied
        assert fibonet.test(run.folder).predictions.paths == run.predictions.paths
