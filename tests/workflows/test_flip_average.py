import numpy as np
import pytest

import fibonet
from fibonet.config.fit import FitConfig
from fibonet.data.phantoms import CLASSES, draw_phantom


def test_a_scan_and_its_mirror_image_get_one_answer(trained, quick_fit):
    images = np.stack([draw_phantom(name, 99, size=32)[0] for name in CLASSES])
    plain = quick_fit(**{"model.flip_average": False, "trainer.max_epochs": 8})
    ours, single = (fibonet.load_predictor(own.folder) for own in (trained, plain))
    halves = single.logits(images), single.logits(images[..., ::-1])
    assert np.abs(halves[0] - halves[1]).max() > 1e-2
    np.testing.assert_allclose(ours.logits(images), np.mean(halves, axis=0), atol=1e-4)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--config=4class", True),
        ("--config=paper/4class", False),
        ("--data.augmentations=[{name: HorizontalFlip, p: 0}]", False),
        ("--data.augmentations=[{name: RandomGamma}]", False),
        ("--model.flip_average=false", False),
    ],
)
def test_it_follows_the_augmentation(flag, expected):
    assert FitConfig([flag]).instantiate().model.hparams.flip_average is expected


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_the_config_of_an_earlier_run_keeps_its_recipe(repository, stored):
    config = FitConfig([f"--config={repository}/tests/stored/{stored}/run/config.yaml"])
    assert config.instantiate().model.hparams.flip_average is False
