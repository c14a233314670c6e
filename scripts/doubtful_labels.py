"""Give a share of the patients a wrong label, and see where a series ranks them.

python scripts/doubtful_labels.py DATA/cheng
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.tables import write_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="data with patient ids")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--image-size", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--output", type=Path, default=Path("runs/doubtful"))
    options = parser.parse_args()

    manifest, generator = Source(options.root).load(), np.random.default_rng(options.seed)
    labels = {scan.patient: scan.label for scan in manifest.scans}
    wrong = generator.choice(sorted(labels), round(options.share * len(labels)), replace=False).tolist()
    for patient in wrong:
        labels[patient] = str(generator.choice([c for c in manifest.classes if c != labels[patient]]))
    table = options.output / "relabelled.csv"
    rows = (((manifest.folder / s.path).resolve(), labels[s.patient], s.patient) for s in manifest.scans)
    write_table(table, ("path", "label", "patient"), rows)
    fibonet.fit(
        output=options.output / "run",
        data={"root": table, "folds": 3, "image_size": options.image_size},
        trainer={"max_epochs": options.epochs},
        gradcam={"scans": 0},
    )

    patient_of = {scan.path: scan.patient for scan in Source(str(table)).load().scans}
    with (options.output / "run/doubtful_labels.csv").open(encoding="utf-8") as file:
        ranked = [patient_of[row["path"]] for row in csv.DictReader(file)]
    in_top = defaultdict(list)
    for place, patient in enumerate(ranked):
        in_top[patient].append(place < len(ranked) / 10)
    scans = [found for patient in wrong for found in in_top[patient]]
    leading = list(in_top)[: round(len(in_top) / 10)]
    print(f"{sum(scans)} of the {len(scans)} relabelled scans are in the top tenth of the scans.")
    print(f"{sum(p in leading for p in wrong)} of their {len(wrong)} patients are in that of the patients.")


if __name__ == "__main__":
    main()
