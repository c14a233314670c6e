"""At which probability should a locator outline? Scores thresholds on the validation scans of some runs.

python scripts/outline_threshold.py runs/recipes/locator-128/fold-* --healthy DATA/br35h/no
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.familiarity import traits
from fibonet.data.outlines import dice, placed
from fibonet.data.preprocessing import Pixels
from fibonet.data.tumour_masks import read_masks
from fibonet.evaluation.wording import as_markdown
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7)


def maps_and_marks(run: NetworkPredictor, images: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """The locator's maps, and whether each image is unfamiliar."""
    maps = np.concatenate([found for _, found in run.locate_images(images)])
    return maps, run.data.familiarity.unfamiliar(np.array([traits(image) for image in images]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="of data in which every scan has a tumour and a mask")
    parser.add_argument("--healthy", type=Path, required=True, help="a folder of scans without a tumour")
    parser.add_argument("--every", type=int, default=8, help="take one in so many of those")
    options = parser.parse_args()
    files = sorted(options.healthy.iterdir())[:: options.every]

    scores = {threshold: defaultdict(list) for threshold in THRESHOLDS}
    for run in map(load_network, options.runs):
        cohort = Cohort(run.data.source.load(), run.preprocessing)
        rows = run.data.rows("val", cohort)
        masks = [true for _, true in read_masks(cohort, rows)]
        maps, unfamiliar = maps_and_marks(run, cohort.scans.images(rows))
        on_scans = [placed(found, true.box, true.mask.shape) for found, true in zip(maps, masks, strict=True)]
        healthy = maps_and_marks(run, np.stack([run.preprocessing.image(f.read_bytes()) for f in files]))
        for threshold, found in scores.items():
            found["Dice"] += [dice(m > threshold, true.mask) for m, true in zip(on_scans, masks, strict=True)]
            for name, (their_maps, marks) in {"Tumours": (maps, unfamiliar), "Healthy": healthy}.items():
                nothing = their_maps.max(axis=(1, 2)) <= threshold
                found[f"{name}: none found"] += nothing.tolist()
                found[f"{name}: that, or unfamiliar"] += (nothing | marks).tolist()
    rows = [
        {"threshold": t} | {n: float(np.mean(v)) for n, v in found.items()} for t, found in scores.items()
    ]
    print(as_markdown(rows))


if __name__ == "__main__":
    main()
