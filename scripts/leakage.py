"""Cross-validate one recipe on random folds, inferred groups and true patients. Finished runs are reused.

python scripts/leakage.py DATA/cheng --config configs/pretrained.yaml --folds 3 --kinds inferred patients
"""

import argparse
from pathlib import Path

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.evaluation.wording import as_markdown
from fibonet.tables import write_table

KINDS = ("random", "inferred", "patients")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="data with patient ids")
    parser.add_argument("--config", type=Path, help="the recipe, if not the default")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--output", type=Path, default=Path("runs/leakage"))
    options = parser.parse_args()

    manifest, hidden = Source(str(options.root)).load(), options.output / "without_patients.csv"
    folder = manifest.folder.resolve()
    rows = ((folder / scan.path, scan.label, scan.mask and folder / scan.mask) for scan in manifest.scans)
    write_table(hidden, ("path", "label", "mask"), rows)
    settings = {"random": {"split": "random"}, "inferred": {"root": hidden}, "patients": {}}
    for kind in options.kinds:
        if not (options.output / kind / "metrics.json").exists():
            data = {"root": options.root, "folds": options.folds} | settings[kind]
            fibonet.fit(options.config, output=options.output / kind, data=data)
    print(as_markdown(fibonet.compare([options.output / kind for kind in options.kinds]).table))


if __name__ == "__main__":
    main()
