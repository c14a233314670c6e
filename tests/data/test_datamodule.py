import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from fibonet.data.batches import ShuffledOrders
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.phantoms import draw_phantom
from fibonet.errors import FibonetError


def first_epoch(phantoms, **settings):
    torch.manual_seed(0)
    data = ScanDataModule(str(phantoms), image_size=32, batch_size=16, **settings)
    return torch.cat([images for images, _ in data.train_dataloader()])


def test_workers_do_not_change_the_batches(phantoms):
    assert torch.equal(first_epoch(phantoms, num_workers=0), first_epoch(phantoms, num_workers=2))


def test_augmentation_follows_the_config(phantoms):
    flipped = first_epoch(phantoms, augmentations=[{"name": "VerticalFlip", "p": 1.0}])
    assert torch.equal(flipped, first_epoch(phantoms, augmentations=[]).flip(1))


def test_validation_is_never_augmented(phantoms):
    data = ScanDataModule(str(phantoms), image_size=32)
    images = torch.cat([images for images, _ in data.val_dataloader()])
    np.testing.assert_array_equal(images, data.scans.images(data.split.rows("val")))


def test_each_epoch_has_every_row_once_with_new_draws_and_no_batch_of_one():
    epochs = [list(ShuffledOrders(np.arange(17), 8, seed=0, current_epoch=lambda e=e: e)) for e in (0, 1)]
    for orders in epochs:
        assert [len(order.rows) for order in orders] == [8, 9]
        assert sorted(np.concatenate([order.rows for order in orders])) == list(range(17))
    assert len({order.seed for orders in epochs for order in orders}) == 4


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"name": "Flop"}, "needs the `name`"),
        ({"name": "Affine", "rotation": 5}, "rotation"),
        ({"name": "Affine", "p": 7}, "arguments of Affine"),
        ({"name": "Normalize", "mean": 0.5, "std": 0.5}, "8-bit"),
    ],
)
def test_bad_augmentations(phantoms, step, message):
    with pytest.raises(FibonetError, match=message):
        first_epoch(phantoms, augmentations=[step])


def test_importing_albumentations_opens_no_connection():
    program = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, _: event in ('urllib.Request', 'socket.connect') and os._exit(3))\n"
        "from fibonet.data.augmentation import Augmentation\n"
        "Augmentation([], 32)"
    )
    environment = {name: value for name, value in os.environ.items() if "ALBUMENTATIONS" not in name}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def test_a_phantoms_mask_is_where_its_lesion_is():
    healthy, no_mask = draw_phantom("no_lesion", patient=3)
    image, mask = draw_phantom("solid_lesion", patient=3)
    assert not no_mask.any()
    np.testing.assert_array_equal(image != healthy, mask > 0)
