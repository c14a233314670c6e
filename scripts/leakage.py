"""Cross-validate one recipe on random folds, inferred groups and true patients. Finished runs are reused.

python scripts/leakage.py DATA/cheng/manifest.csv --image-size 64 --epochs 20
"""

import argparse
from pathlib import Path

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.evaluation.wording import as_markdown
from fibonet.tables import write_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="data with patient ids")
    parser.add_argument("--image-size", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--output", type=Path, default=Path("runs/leakage"))
    options = parser.parse_args()

    manifest, hidden = Source(str(options.root)).load(), options.output / "without_patients.csv"
    labels = (scan.label for scan in manifest.scans)
    write_table(hidden, ("path", "label"), zip((f.resolve() for f in manifest.files), labels, strict=True))
    kinds = {"random": {"split": "random"}, "inferred": {"root": hidden}, "patients": {}}
    for name, data in kinds.items():
        if not (options.output / name / "metrics.json").exists():
            shared = {"root": options.root, "folds": 5, "image_size": options.image_size}
            fibonet.fit(
                output=options.output / name,
                data=shared | data,
                model={"flip_average": False},
                trainer={"max_epochs": options.epochs},
            )
    print(as_markdown(fibonet.compare([options.output / name for name in kinds]).table))


if __name__ == "__main__":
    main()
