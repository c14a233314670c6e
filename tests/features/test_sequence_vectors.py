"""Extractors that know only grey images, on scans with several sequences."""

import numpy as np
import pytest
import torch

from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import sequence_notes_for
from fibonet.features.regions import RegionExtractor, TsallisRegions
from fibonet.features.tumour_maps import MapExtractor
from fibonet.models import Backbone, Fibonacci
from fibonet.models.locator import Located

CPU = torch.device("cpu")
GREY, STACK = Preprocessing(32), Preprocessing(32, sequences=("t1", "t1ce", "t2", "flair"))
BACKBONE = Backbone("test_resnet", pretrained=False)
IMAGES = np.stack(
    [
        np.dstack([draw_phantom(label, 4 * scan + n, size=32)[0] for n, label in enumerate(CLASSES)])
        for scan in (0, 1)
    ]
)


def each_alone(extractor):
    return [extractor.embed(IMAGES[..., channel].copy()) for channel in range(4)]


@pytest.mark.parametrize(
    "make",
    [
        lambda preprocessing: NetworkExtractor("a", BACKBONE, preprocessing, CPU, False, is_grey=True),
        lambda preprocessing: RegionExtractor(TsallisRegions(), preprocessing),
    ],
    ids=["network", "regions"],
)
def test_the_vectors_of_the_sequences_are_joined(make):
    grey, stack = make(GREY), make(STACK)
    np.testing.assert_allclose(stack.embed(IMAGES), np.hstack(each_alone(grey)), atol=1e-5)
    assert grey.key != stack.key


def test_a_run_with_a_backbones_own_weights_does_not_share_its_cache():
    colours = Preprocessing(32, sequences=("red", "green", "blue"))
    apart, together = (
        NetworkExtractor("a", BACKBONE, colours, CPU, False, is_grey=way) for way in (True, False)
    )
    assert apart.key != together.key


def test_a_grey_finder_finds_what_any_sequence_shows():
    # At a quarter of the side, so that each cell of the map is one of the locator's.
    finder = Located(Fibonacci(blocks=6, light=True), ["blocks.0"])
    grey, stack = (MapExtractor("a", finder, kind, CPU, False, is_grey=True) for kind in (GREY, STACK))
    alone, together = np.array(each_alone(grey)), stack.embed(IMAGES)
    assert (together > alone.max(axis=0) - 1e-7).all()
    assert np.abs(together - alone.max(axis=0)).mean() < np.abs(together - alone.mean(axis=0)).mean()
    np.testing.assert_allclose(stack.embed(IMAGES[1:])[0], together[1], atol=1e-7)


def test_a_run_is_given_its_own_sequences_or_the_user_is_told():
    assert not sequence_notes_for("It", ("t1", "flair"), ("t1", "flair"))
    assert not sequence_notes_for("It", ("green",), ("red", "green", "blue"))
    assert "only the first sequence" in sequence_notes_for("It", (), ("t1", "flair"))[0]
    with pytest.raises(FibonetError, match=r"data\.sequences t1,flair"):
        sequence_notes_for("It", ("t1", "flair"), ("flair", "t1"))
