"""Training-time augmentation. No other module imports albumentations."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fibonet.data.preprocessing import Pixels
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


class Augmentation:
    """albumentations transforms, each given as its `name` and its arguments."""

    def __init__(self, steps: Sequence[dict[str, Any]]) -> None:
        # Without this, the import asks PyPI for a newer version.
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
        import albumentations

        self._steps = steps
        self._pipeline = albumentations.Compose([_transform(albumentations, step) for step in steps])

    def __call__(self, images: Pixels, seed: int) -> Pixels:
        # `seed_everything` does not reach this generator, and workers would repeat its draws.
        self._pipeline.set_random_seed(seed)
        try:
            results = [self._pipeline(image=image)["image"] for image in images]
        except Exception as error:  # A transform for colour images, say; each raises its own type.
            raise FibonetError(f"data.augmentations cannot be applied to grey scans: {error}") from error
        if any(result.shape != images.shape[1:] or result.dtype != np.uint8 for result in results):
            raise FibonetError(
                "data.augmentations must keep images grey, 8-bit and of data.image_size. "
                "Remove steps that normalise or resize."
            )
        return np.stack(results)

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker must come through __init__, or its import would call the network.
        return Augmentation, (self._steps,)


def _transform(library: Any, step: dict[str, Any]) -> Any:
    arguments = dict(step)
    name = str(arguments.pop("name", ""))
    kind = getattr(library, name, None)
    if not (isinstance(kind, type) and issubclass(kind, library.BasicTransform)):
        raise FibonetError(f"data.augmentations: {step} needs the `name` of an albumentations transform.")
    with warnings.catch_warnings():
        # albumentations only warns about a misspelt argument.
        warnings.filterwarnings("error", message="Argument.*not valid")
        try:
            return kind(**arguments)
        except (ValueError, TypeError, UserWarning) as error:
            raise FibonetError(f"data.augmentations: correct the arguments of {name}. {error}") from error
