"""Generated MRI-like slices with known lesion masks, for the demo, the tests and pictures in the docs."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from fibonet.data.preprocessing import Pixels
from fibonet.storage import cache_folder, replacing
from fibonet.tables import write_table

__all__ = ["CLASSES", "draw_phantom", "write_phantoms"]

VERSION = 1
CLASSES = ("dark_lesion", "no_lesion", "ring_lesion", "solid_lesion")


def draw_phantom(label: str, patient: int, level: int = 0, size: int = 128) -> tuple[Pixels, Pixels]:
    """A slice and its lesion mask. One patient's `level`s resemble each other, as real neighbours do."""
    anatomy = np.random.default_rng([VERSION, patient])
    noise = np.random.default_rng([VERSION, patient, level + 1])
    rows, columns = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] - anatomy.uniform(-0.08, 0.08, (2, 1, 1))
    tilt = anatomy.uniform(-0.3, 0.3)
    shrink = 1 - 0.03 * level
    x = (columns * np.cos(tilt) + rows * np.sin(tilt)) / (anatomy.uniform(0.66, 0.8) * shrink)
    y = (rows * np.cos(tilt) - columns * np.sin(tilt)) / (anatomy.uniform(0.8, 0.9) * shrink)
    radius = np.hypot(x, y)

    folds = _texture(anatomy, size, 18) + 0.4 * _texture(noise, size, 18)
    image = np.where(radius < 0.86, 0.42 + 0.06 * np.tanh(2 * folds) * (0.4 + radius), 0.0)
    image[(radius > 0.92) & (radius < 1)] = anatomy.uniform(0.75, 0.9)
    image[np.hypot((np.abs(x) - 0.09 - 0.4 * y**2) / 0.04, y / anatomy.uniform(0.18, 0.28)) < 1] = 0.2

    angle, distance = anatomy.uniform(0, 2 * np.pi), anatomy.uniform(0.3, 0.5)
    extent = anatomy.uniform(0.2, 0.3) * (1 - 0.05 * level) * (1 + 0.1 * _texture(anatomy, size, 10))
    depth = np.hypot(x - distance * np.cos(angle), y - distance * np.sin(angle)) / extent
    mask = (depth < 1) & (label != "no_lesion")
    tissue: dict[str, ArrayLike] = {
        "dark_lesion": 0.12,
        "ring_lesion": np.where(depth > 0.65, 0.9, 0.2),
        "solid_lesion": 0.85,
    }
    image = np.where(mask, tissue.get(label, 0.0), image) * (1 + 0.05 * _texture(anatomy, size, 3))

    # The noise of a magnitude image is Rician.
    image = np.hypot(image + noise.normal(0, 0.02, image.shape), noise.normal(0, 0.02, image.shape))
    return (255 * image.clip(0, 1)).astype(np.uint8), mask.astype(np.uint8) * np.uint8(255)


def write_phantoms(folder: Path, patients_a_class: int = 60, slices: int = 3, size: int = 128) -> Path:
    """Write `images/`, `masks/` and, last, `manifest.csv`, whose path is returned."""
    rows = []
    for patient in range(patients_a_class * len(CLASSES)):
        label = CLASSES[patient % len(CLASSES)]
        for level in range(slices):
            paths = [f"{kind}/{label}/P{patient:04}_{level}.png" for kind in ("images", "masks")]
            for path, pixels in zip(paths, draw_phantom(label, patient, level, size), strict=True):
                with replacing(folder / path) as draft:
                    Image.fromarray(pixels).save(draft, "PNG", compress_level=1)
            rows.append((paths[0], label, f"P{patient:04}", paths[1]))
    write_table(folder / "manifest.csv", ("path", "label", "patient", "mask"), rows)
    return folder / "manifest.csv"


def cached_phantoms() -> Path:
    manifest = cache_folder(f"phantoms-v{VERSION}") / "manifest.csv"
    return manifest if manifest.is_file() else write_phantoms(manifest.parent)


def _texture(generator: np.random.Generator, size: int, grain: int) -> NDArray[np.float32]:
    coarse = Image.fromarray(generator.standard_normal((grain, grain), dtype=np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))
