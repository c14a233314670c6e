"""Does Grad-CAM find the tumour when only the finder has taught the locator? On a set that it has not seen.

Slices are labelled as having a tumour or not. Only the test patients keep their masks, for scoring.

python scripts/finder_alone.py DATA/tcga-lgg
"""

import argparse
from pathlib import Path

from finishing import finished_run

import fibonet
from fibonet.cli.main import keep_freed_memory
from fibonet.cli.summary import print_explanation
from fibonet.data.manifests.masks import decode_mask
from fibonet.tables import write_table

COLUMNS = ("path", "label", "patient", "mask", "split")


def write_manifest(root: Path, file: Path) -> None:
    rows = []
    for mask in sorted(root.absolute().rglob("*_mask.tif")):
        label = "tumour" if decode_mask(mask.read_bytes()).any() else "healthy"
        rows.append((str(mask).replace("_mask.tif", ".tif"), label, mask.parent.name, str(mask)))
    write_table(file, COLUMNS[:-1], rows)
    data = fibonet.ScanDataModule(file, image_size=32, val_fraction=0.1, test_fraction=0.3)
    scans = zip(data.manifest.scans, data.split.parts, strict=True)
    write_table(
        file, COLUMNS, [(s.path, s.label, s.patient, s.mask * (part == "test"), part) for s, part in scans]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--output", type=Path, default=Path("runs/finder-alone"))
    options = parser.parse_args()
    keep_freed_memory()

    manifest = options.output / "manifest.csv"
    write_manifest(options.root, manifest)
    run = finished_run(
        None, options.output / "run", str(manifest), 0, finder="shipped", **{"data.sequences": "grey"}
    )
    print(run.read_metrics()["test"]["outlines"])
    print_explanation(fibonet.gradcam(run.path))


if __name__ == "__main__":
    main()
