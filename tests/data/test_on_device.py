"""Batches that are cut and augmented on the training device, against albumentations and the usual loader."""

import copy
import logging

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

from fibonet.data import augmentation, device_augmentation
from fibonet.data.augmentation import DEFAULT_AUGMENTATIONS, Augmentation
from fibonet.data.batches import NO_CLASS, TeacherOutputs
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.device_augmentation import DeviceAugmentation
from fibonet.data.phantoms import CLASSES, draw_phantom

SIZE = 48
UNEVEN = {"name": "Affine", "scale": {"x": [0.6, 0.9]}, "rotate": [20, 70], "translate_percent": [0, 0.2]}
STEPS = [*DEFAULT_AUGMENTATIONS, UNEVEN, {"name": "Affine", "rotate": 30}, {"name": "RandomGamma"}]


def scans(count, channels):
    """Images (N, H, W, C) and masks (N, H, W)."""
    drawn = [draw_phantom(CLASSES[n % 4], n, size=SIZE) for n in range(count * channels)]
    images, masks = (np.stack(part).reshape(count, channels, SIZE, SIZE) for part in zip(*drawn, strict=True))
    return images.transpose(0, 2, 3, 1).copy(), masks[:, 0].copy()


def by_albumentations(transform, image, mask):
    """Its result, and what it drew, in the form of our own parameters."""
    transform.params = {}
    result = transform(image=image, mask=mask)
    drawn = transform.params
    match type(transform).__name__:
        case "HorizontalFlip":
            return result, bool(drawn)
        case "RandomGamma":
            return result, drawn.get("gamma", 1)
    if not drawn:
        return result, [1, 1, 0, 0, 0]
    centre = np.full(2, (len(image) - 1) / 2)
    shift = (drawn["matrix"][:2] @ [*centre, 1] - centre).round(6)
    return result, [drawn["scale"]["x"], drawn["scale"]["y"], drawn["rotate"], *shift]


def both_ways(step):
    theirs = Augmentation([step], SIZE)
    theirs.transforms[0].set_random_seed(0)
    return theirs.transforms[0], DeviceAugmentation(theirs).steps[0]


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("step", STEPS)
def test_the_same_parameters_give_the_pictures_of_albumentations(step, channels):
    (theirs, ours), (images, masks) = both_ways(step), scans(8, channels)
    results, drawn = zip(*map(by_albumentations, [theirs] * 8, images, masks, strict=True), strict=True)
    found = ours.apply(torch.from_numpy(images), torch.from_numpy(masks[..., None]), np.array(drawn))
    assert not np.array_equal(found[0], images)
    for tensor, name in zip(found, ("image", "mask"), strict=True):
        expected = np.stack([result[name] for result in results]).reshape(tensor.shape)
        assert np.abs(tensor.numpy().astype(int) - expected).max() <= 1


@pytest.mark.parametrize("step", STEPS)
def test_the_parameters_have_the_distribution_of_albumentations(step):
    (theirs, ours), blank = both_ways(step), np.zeros((SIZE, SIZE), np.uint8)
    expected = np.array([by_albumentations(theirs, blank, blank)[1] for _ in range(600)], float)
    expected = expected.reshape(len(expected), -1)
    found = ours.draw(np.random.default_rng(0), 6000, SIZE).reshape(6000, -1).astype(float)
    assert ks_2samp(found, expected, method="asymp").pvalue.min() > 0.001
    # Two scales that were one draw, or were applied by chances of their own, would show only together.
    np.testing.assert_allclose(*(np.corrcoef(spread(drawn).T) for drawn in (found, expected)), atol=0.15)


def spread(drawn):
    varied = drawn[:, drawn.std(0) > 0]
    return np.abs(varied - varied.mean(0).round()) if varied.shape[1] > 1 else varied


def test_steps_keep_their_order_and_a_mask_keeps_its_brightness():
    steps = [
        {"name": "Affine", "rotate": 25, "translate_percent": 0.1, "p": 1},
        {"name": "RandomGamma", "gamma_limit": [150, 150], "p": 1},
        {"name": "HorizontalFlip", "p": 1},
    ]
    theirs, (images, masks) = Augmentation(steps, SIZE), scans(4, 1)
    found = DeviceAugmentation(theirs)(torch.from_numpy(images[..., 0]), torch.from_numpy(masks), seed=0)
    for tensor, expected in zip(found, theirs.with_masks(images[..., 0], masks, seed=0), strict=True):
        assert np.abs(tensor.numpy().astype(int) - expected).max() <= 2


def test_sequences_are_varied_as_on_the_host():
    images, _ = scans(16, 3)
    images[::2, ..., 1] = images[0] = 0
    expected = augmentation.with_varied_sequences(images.copy(), seed=3)
    assert expected[::2, ..., 1].any()
    found = device_augmentation.with_varied_sequences(torch.from_numpy(images), seed=3)
    np.testing.assert_array_equal(found, expected)


@pytest.fixture(scope="module")
def data(phantoms):
    data = ScanDataModule(phantoms, image_size=32, batch_size=16)
    data.gives_masks = True
    assert data.masks.count_tumours(data.split.rows("train"))
    return data


def epoch(data, number=0, seed=0, taught=False, **settings):
    torch.manual_seed(seed)
    data = copy.copy(data)
    vars(data).update(settings)
    data.load_state_dict({"first_epoch": number})
    if taught:
        rows = np.array(data.split.rows("train"))
        data.teacher_outputs = TeacherOutputs(rows, *np.random.default_rng(0).random((2, len(rows), 4), "f"))
    return list(data.train_dataloader())


@pytest.mark.parametrize("taught", [False, True])
def test_the_device_cuts_the_usual_batches(data, monkeypatch, taught):
    monkeypatch.setattr("fibonet.data.device_batches._ROWS_A_COPY", 20)
    monkeypatch.setattr("fibonet.data.datamodule.training_context", lambda _, split: split.rows("test"))
    usual, found = (epoch(data, taught=taught, augmentations=[], on_device=on) for on in (False, True))
    assert any(NO_CLASS in targets for _, targets, _ in found) != taught
    torch.testing.assert_close(found, usual, rtol=0, atol=0)


def test_the_batches_follow_from_the_seed_and_the_epoch_and_not_from_free_memory(data, monkeypatch, caplog):
    held = epoch(data, 1, on_device=True)
    others = epoch(data, 2, on_device=True), epoch(data, 1, seed=1, on_device=True)
    for other in (*others, epoch(data, 1, on_device=True, augmentations=[])):
        assert not torch.equal(held[0][0], other[0][0])
    monkeypatch.setattr("fibonet.data.device_batches._ROOM_WITHOUT_CUDA", 50_000)
    with caplog.at_level(logging.INFO, "fibonet"):
        torch.testing.assert_close(epoch(data, 1, on_device=True), held, rtol=0, atol=0)
    assert "too much to hold on cpu" in caplog.text


@pytest.mark.parametrize(
    ("step", "named"),
    [({"name": "VerticalFlip"}, "VerticalFlip"), ({"name": "Affine", "shear": 9}, "`shear`")],
)
def test_any_other_transform_or_argument_is_left_to_albumentations(data, caplog, step, named):
    with caplog.at_level(logging.INFO, "fibonet"):
        usual, found = (epoch(data, augmentations=[step], on_device=on) for on in (False, True))
    assert named in caplog.text
    torch.testing.assert_close(found, usual, rtol=0, atol=0)
