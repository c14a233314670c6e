"""A file format is one module and one row of the table."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fibonet.data.manifests.masks import read_mask
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom
from fibonet.errors import FibonetError
from fibonet.readers import formats
from fibonet.readers.base import VERSION, Volume, require_volume_size
from fibonet.readers.files import list_files
from fibonet.readers.inputs import find_inputs
from fibonet.readers.pictures import as_float_image, decode_grey
from fibonet.readers.reading import Reader, read_slice

SLICES = np.stack([draw_phantom("ring_lesion", 0, level, size=32)[0] for level in range(5)])
MASKS = np.zeros_like(SLICES)
MASKS[3:, 9:12, 9:12] = 1


def read_tiny(file):
    """`TINY`, a byte for each axis's length, and the voxels: from the feet, the front and the right."""
    content = file.read_bytes()
    require_volume_size(shape := tuple(content[4:7]))
    steps = np.array([[0, 0, -1], [0, -1, 0], [1, 0, 0]])
    return Volume(np.frombuffer(content[7:], np.uint8).reshape(shape), steps)


def write_tiny(file, voxels):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"TINY" + bytes(voxels.shape) + voxels.tobytes())
    return file


@pytest.fixture
def tiny_set(tmp_path, monkeypatch):
    row = formats.Format("Tiny", (".tiny",), lambda start: start.startswith(b"TINY"), read_volume=read_tiny)
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, row))
    write_tiny(tmp_path / "ill/s1_t1.tiny", SLICES)
    write_tiny(tmp_path / "ill/s1_seg.TINY", MASKS)
    write_tiny(tmp_path / "well/s2_t1", SLICES)
    return tmp_path


def test_a_format_is_unknown_without_its_row(tmp_path):
    write_tiny(tmp_path / "s1_t1.tiny", SLICES)
    assert list_files(tmp_path).others == ["s1_t1.tiny"]


def test_one_row_makes_a_data_set(tiny_set):
    manifest = Source(str(tiny_set), central_share=0.2).load()
    manifest = replace(manifest, scans=[scan for scan in manifest.scans if not scan.is_context])
    assert [(scan.path, scan.label, scan.patient, scan.mask) for scan in manifest.scans] == [
        ("ill/s1_t1.tiny#004", "ill", "s1", "ill/s1_seg.TINY#004"),
        ("ill/s1_t1.tiny#005", "ill", "s1", "ill/s1_seg.TINY#005"),
        ("well/s2_t1#003", "well", "s2", ""),
    ]
    assert [read_slice(file) for file in manifest.files] == [as_float_image(SLICES[n]) for n in (3, 4, 2)]
    mask = read_mask(tiny_set / manifest.scans[0].mask, manifest.files[0], VERSION)
    np.testing.assert_array_equal(mask, MASKS[3])


def test_one_row_makes_inputs(tiny_set):
    inputs = find_inputs([tiny_set], VERSION)
    assert list(inputs.volumes) == [(tiny_set / name).as_posix() for name in ("ill/s1_t1.tiny", "well/s2_t1")]
    assert [read_slice(file) for file in inputs.names] == 2 * [as_float_image(pixels) for pixels in SLICES]


def test_one_row_is_named_in_messages(tiny_set):
    (tiny_set / "well/s3_t1.tiny").write_bytes(b"TINY cut short")
    with pytest.raises(FibonetError, match=r"s3_t1\.tiny: damaged, or not a NIfTI, .* or Tiny volume"):
        Source(str(tiny_set)).load()
    (text := tiny_set / "text.png").write_text("no picture")
    reader = Reader([text], lambda content: decode_grey(content, 32), "")
    assert not list(reader)
    assert reader.failures[text].startswith("not a JPEG, PNG") and "or Tiny image" in reader.failures[text]


def test_content_overrules_a_misleading_name(write_dicom, tmp_path):
    Image.fromarray(SLICES[0]).save(picture := tmp_path / "picture.dcm", "PNG")
    assert read_slice(picture) == picture.read_bytes()
    assert read_slice(write_dicom(tmp_path / "dicom.png", SLICES[0])) == as_float_image(SLICES[0])
