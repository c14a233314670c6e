import numpy as np
from PIL import Image

from fibonet.data.manifests.masks import decode_mask
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import draw_phantom


def test_masks_in_black_on_white_are_no_scans_and_mark_the_tumour(tmp_path):
    masks = {}
    for patient in range(16):
        label = ("ring_lesion", "solid_lesion")[patient % 2]
        pixels, masks[f"{label}/{patient}.png"] = draw_phantom(label, patient, size=64)
        (tmp_path / label).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / label / f"{patient}.png")
        Image.fromarray(255 - masks[f"{label}/{patient}.png"]).save(
            tmp_path / label / f"{patient}_umriss.png"
        )
    scans = Source(str(tmp_path)).load().scans
    assert [scan.path for scan in scans] == sorted(masks)
    for scan in scans:
        np.testing.assert_array_equal(decode_mask((tmp_path / scan.mask).read_bytes()), masks[scan.path] > 0)
