import numpy as np
import pytest

from fibonet.errors import FibonetError
from fibonet.explain.overlays import colormap_named, outlined


def radii(side):
    """Each pixel's distance from the centre, as a share of the side."""
    places = (np.arange(side) + 0.5) / side - 0.5
    return np.hypot(*np.meshgrid(places, places))


@pytest.mark.parametrize(("side", "mask_side"), [(330, 64), (330, 512), (1024, 1024)])
def test_outlines_are_thin_anti_aliased_lines_on_the_masks_edges(side, mask_side):
    picture = outlined(np.zeros((side, side), np.uint8), radii(mask_side) < 0.2, radii(mask_side) < 0.4)
    red, _, blue = np.moveaxis(np.asarray(picture), 2, 0)
    for line, radius in ((blue > red, 0.2), (red > blue, 0.4)):
        assert np.abs(radii(side)[line] - radius).max() < 0.015
        assert line.sum() > 2 * np.pi * radius * side
    assert len(np.unique(red[red > blue])) > 20


@pytest.mark.parametrize("tumour", [np.s_[50, 50], np.s_[:, :]])
def test_a_speck_and_a_whole_scan_both_have_an_outline(tumour):
    mask = np.zeros((100, 100), bool)
    assert not np.asarray(outlined(np.zeros((100, 100), np.uint8), mask)).any()
    mask[tumour] = True
    assert 0 < np.asarray(outlined(np.zeros((100, 100), np.uint8), mask)).any(axis=2).mean() < 0.1


def test_colour_maps_in_any_letter_case():
    assert [colormap_named(name) for name in ("Viridis", "rdbu_R", "jet")] == ["viridis", "RdBu_r", "jet"]
    with pytest.raises(FibonetError, match=r"'plazma' is unknown.*such as plasma"):
        colormap_named("plazma")
