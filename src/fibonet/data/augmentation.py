"""Training-time augmentation. No other module imports albumentations."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.channels import with_stand_ins
from fibonet.data.preprocessing import Pixels
from fibonet.environment import environment
from fibonet.errors import FibonetError

DEFAULT_AUGMENTATIONS: list[dict[str, Any]] = [
    {"name": "HorizontalFlip", "p": 0.5},
    {
        "name": "Affine",
        "scale": [0.85, 1.15],
        "translate_percent": [-0.08, 0.08],
        "rotate": [-15, 15],
        "p": 0.9,
    },
    {"name": "RandomGamma", "gamma_limit": [70, 140], "p": 0.8},
]
# OpenCV's number for it. The nearest pixel would move a mask's edge against its image.
_BILINEAR = 1
_LACKING_SHARE = 0.35
_LOG_BRIGHTNESS = 0.3


def mirrors(steps: Sequence[dict[str, Any]]) -> bool:
    """Whether training shows mirror images, so that left and right do not tell the classes apart."""
    return any(step.get("name") == "HorizontalFlip" and step.get("p") != 0 for step in steps)


def with_varied_sequences(images: Pixels, seed: int) -> Pixels:
    """Each sequence of the images (N, H, W, C) gets its own brightness, and some images lose some sequences.

    A network otherwise finds the tumour by its colour, and nothing where a scan has only one sequence.
    """
    changes = draw_sequence_changes(len(images), images.shape[3], seed)
    for image, tables, is_lacking in zip(images, *changes, strict=True):
        for channel, table in enumerate(tables):
            image[..., channel] = table[image[..., channel]]
        if is_lacking:
            image[:] = with_stand_ins(image)
    return images


def draw_sequence_changes(count: int, channels: int, seed: int) -> tuple[Pixels, NDArray[np.bool_]]:
    """New grey levels (N, C, 256), which are all 0 for a lost sequence, and which images lose any."""
    generator, levels = np.random.default_rng(seed), np.linspace(0, 1, 256)
    tables, lacking = np.zeros((count, channels, 256), np.uint8), np.zeros(count, bool)
    for image in range(count):
        gain, gamma = np.hsplit(
            np.exp(generator.uniform(-_LOG_BRIGHTNESS, _LOG_BRIGHTNESS, (channels, 2))), 2
        )
        tables[image] = np.rint(255 * (gain * levels**gamma).clip(max=1))
        if generator.random() < _LACKING_SHARE:
            tables[image, generator.permutation(channels)[: generator.integers(1, channels)]] = 0
            lacking[image] = True
    return tables, lacking


class Augmentation:
    """albumentations transforms, each given as its `name` and its arguments."""

    def __init__(self, steps: Sequence[dict[str, Any]], size: int) -> None:
        # Without this, the import asks PyPI for a newer version.
        with environment(NO_ALBUMENTATIONS_UPDATE="1"):
            import albumentations

        self._arguments = steps, size
        self.transforms = [_transform(albumentations, step, size) for step in steps]
        self._pipeline = albumentations.Compose(self.transforms, mask_interpolation=_BILINEAR)

    def __call__(self, images: Pixels, seed: int) -> Pixels:
        # `seed_everything` does not reach this generator, and workers would repeat its draws.
        self._pipeline.set_random_seed(seed)
        return np.stack([self._pipeline(image=image)["image"] for image in images])

    def with_masks(self, images: Pixels, masks: Pixels, seed: int) -> tuple[Pixels, Pixels]:
        """Each mask is moved as its image is, and keeps its brightness."""
        self._pipeline.set_random_seed(seed)
        results = [self._pipeline(image=image, mask=mask) for image, mask in zip(images, masks, strict=True)]
        return np.stack([pair["image"] for pair in results]), np.stack([pair["mask"] for pair in results])

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker must come through __init__, or its import would call the network.
        return Augmentation, self._arguments


def _transform(library: Any, step: dict[str, Any], size: int) -> Any:
    arguments = dict(step)
    name = str(arguments.pop("name", ""))
    kind = getattr(library, name, None)
    if not (isinstance(kind, type) and issubclass(kind, library.BasicTransform)):
        raise FibonetError(f"data.augmentations: {step} needs the `name` of an albumentations transform.")
    probe = np.eye(size, dtype=np.uint8) * np.uint8(255)
    with warnings.catch_warnings():
        # albumentations only warns about a misspelt argument.
        warnings.filterwarnings("error", message="Argument.*not valid")
        try:
            transform = kind(**arguments)
            result = transform(image=probe, force_apply=True)["image"]
        except Exception as error:  # Each transform raises its own type, on grey input for one.
            raise FibonetError(f"data.augmentations: correct the arguments of {name}. {error}") from error
    if result.shape != probe.shape or result.dtype != probe.dtype:
        raise FibonetError(f"data.augmentations: remove {name}. Images must stay grey, 8-bit and {size} px.")
    return transform
