"""How many altered copies are found, and how many join a stranger, for each kind of alteration.

python scripts/altered_copies.py DATA/cheng
python scripts/altered_copies.py DATA/tcga-lgg --label-column neoplasm_histologic_grade

Each copy has a source of its own, so that none is found by way of another.
It hides among all scans of the set.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable

import albumentations as A
import cv2
import numpy as np
from PIL import Image

from fibonet.data.grouping.copies import find_copies
from fibonet.data.grouping.fingerprints import are_copies, sketches
from fibonet.data.grouping.previews import Previews
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import Pixels, Preview, picture, preview
from fibonet.evaluation.wording import as_markdown
from fibonet.readers.reading import read_slice


def alterations(size: int) -> dict[str, list[A.BasicTransform]]:
    def crop(least_side: float, most_side: float) -> A.BasicTransform:
        return A.RandomResizedCrop((size, size), scale=(least_side**2, most_side**2), ratio=(0.9, 1.1), p=1)

    def affine(**ranges: object) -> A.BasicTransform:
        return A.Affine(**ranges, keep_ratio=True, p=1)

    flip, turn = A.HorizontalFlip(), affine(rotate=(-180, 180))
    tone = A.RandomBrightnessContrast(0.2, 0.3, p=1)
    noise, jpeg = A.GaussNoise((0.01, 0.06), p=1), A.ImageCompression(quality_range=(15, 60), p=1)
    shift, zoom, shear = {"translate_percent": (-0.2, 0.2)}, {"scale": (0.7, 1.3)}, {"shear": (-12, 12)}
    return {
        "Any rotation, and flips": [flip, turn],
        "Crop to 70 to 90% of the side": [crop(0.7, 0.9)],
        "Shift by up to 20%": [affine(**shift)],
        "Zoom from 0.7 to 1.3": [affine(**zoom)],
        "Shear by up to 12° on both axes": [affine(**shear)],
        "Grey padding of up to 40% a side": [A.CropAndPad(percent=(0.0, 0.4), fill=114, keep_size=False)],
        "Brightness ±0.2 and contrast ±30%": [tone],
        "Noise of up to 15 grey levels": [noise],
        "JPEG at quality 15 to 60": [jpeg],
        "As Keras augments, with repeated edges": [
            flip,
            affine(rotate=(-30, 30), **shift, **zoom, border_mode=cv2.BORDER_REPLICATE),
            A.MultiplicativeNoise((0.6, 1.4), p=1),
        ],
        "Rotation, shear, crop, tone, noise and JPEG": [
            flip,
            affine(rotate=(-180, 180), shear=(-6, 6)),
            crop(0.7, 1),
            tone,
            A.GaussNoise((0.0, 0.04), p=1),
            A.ImageCompression(quality_range=(50, 95), p=1),
        ],
        "Gamma, equalising or blur": [A.OneOf([A.RandomGamma((60, 160)), A.CLAHE(), A.GaussianBlur()], p=1)],
        "Elastic or perspective warp": [A.OneOf([A.ElasticTransform(40, 8), A.Perspective()], p=1)],
    }


def saved(pixels: Pixels) -> Preview:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return preview(file.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="data with patient ids")
    parser.add_argument("--label-column")
    parser.add_argument("--size", type=int, default=256, help="the scans' longer side")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    manifest = Source(options.root, slices="all", label_column=options.label_column).load()
    scans = [picture(read_slice(file), options.size) for file in manifest.files]
    count, kinds = len(scans), alterations(options.size)
    alter: list[Callable[..., dict[str, Pixels]]] = [A.Compose(k, seed=options.seed) for k in kinds.values()]
    kind_of = np.random.default_rng(options.seed).permutation(count) % len(kinds)
    originals = [saved(scan) for scan in scans]
    copies = [saved(alter[kind](image=scan)["image"]) for kind, scan in zip(kind_of, scans, strict=True)]

    both = Previews(originals + copies)
    sets = find_copies(both).sets
    patients = [scan.patient for scan in manifest.scans]
    patients_of = defaultdict(set)
    for number, patient in zip(sets, patients * 2, strict=True):
        patients_of[number].add(patient)
    # A checkpoint that has met every second patient is shown all of the copies.
    met = np.isin(patients, sorted(set(patients))[::2])
    known = are_copies(both, sketches(both, np.flatnonzero(met)), range(count, 2 * count))
    strangers = np.array([len(patients_of[number]) > 1 for number in sets[count:]])

    def row(name: str, chosen: np.ndarray) -> dict[str, object]:
        return {
            "Copies": name,
            "Count": int(chosen.sum()),
            "Found in a set": f"{(sets[:count] == sets[count:])[chosen].mean():.1%}",
            "Joined to a stranger": int(strangers[chosen].sum()),
            "Found by a checkpoint": f"{known[chosen & met].mean():.1%}",
            "Strangers taken for met": int(known[chosen & ~met].sum()),
        }

    rows = [row(name, kind_of == kind) for kind, name in enumerate(kinds)]
    print(as_markdown([*rows, row("All but the last two", kind_of < len(kinds) - 2)]))

    alone = find_copies(Previews(originals)).sets
    first, second = np.nonzero(np.triu(alone[:, None] == alone, 1))
    false = sum(patients[one] != patients[other] for one, other in zip(first, second, strict=True))
    print(f"\nAmong the originals alone, {len(first)} pairs count as copies, and {false} join two patients.")


if __name__ == "__main__":
    main()
