"""Compare recipes by paired scores on grouped validation folds. The test set of split seed 0 stays out.

python scripts/choose_recipe.py DATA/cheng plain-96 locator-128 locator-128-augmented
python scripts/choose_recipe.py DATA/tcga-lgg locator-128 --label-column neoplasm_histologic_grade
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from finishing import finished_run

import fibonet
from fibonet.cli.main import keep_freed_memory
from fibonet.data.splitting.drawing import deal_folds
from fibonet.data.splitting.splits import save_split
from fibonet.evaluation.metrics import sign_flip_p
from fibonet.evaluation.wording import as_markdown


def recipe(size: int, epochs: int, **model: Any) -> dict[str, Any]:
    settings = {"data.image_size": size, "trainer.max_epochs": epochs}
    return settings | {f"model.{name}": value for name, value in model.items()}


def backbone(name: str) -> dict[str, Any]:
    return {"class_path": "fibonet.models.Backbone", "init_args": {"name": name}}


STRONGER = [
    {"name": "HorizontalFlip", "p": 0.5},
    {"name": "Affine", "scale": [0.75, 1.3], "translate_percent": [-0.1, 0.1], "rotate": [-30, 30], "p": 0.9},
    {"name": "RandomGamma", "gamma_limit": [60, 160], "p": 0.8},
    {"name": "RandomBrightnessContrast", "brightness_limit": 0.1, "contrast_limit": 0.25, "p": 0.8},
]
RESNET, EFFICIENTNET = backbone("resnet18.a1_in1k"), backbone("efficientnet_b0.ra_in1k")
RECIPES = {
    "plain-96": recipe(96, 30, locate=False),
    "locator-128": recipe(128, 30),
    "locator-128-augmented": recipe(128, 30) | {"data.augmentations": STRONGER},
    "resnet-160": recipe(160, 12, network=RESNET, lr=1e-3, optimizer="adamw"),
    "efficientnet-160": recipe(160, 10, network=EFFICIENTNET, lr=1e-3, optimizer="adamw"),
    "locator-128-long": recipe(128, 60) | {"data.batch_size": 16},
    "locator-128-cropped": recipe(128, 30) | {"data.crop": True},
    "efficientnet-128-long": recipe(128, 25, network=EFFICIENTNET, lr=2e-3, optimizer="adamw"),
}


def write_folds(
    root: str, label_column: str | None, folds: int, folder: Path
) -> tuple[list[Path], dict[str, int]]:
    """A split file for each fold, and each scan's group by its path."""
    data = fibonet.ScanDataModule(root, image_size=32, label_column=label_column)
    split, scans = data.split, data.manifest.scans
    rows = split.rows("train", "val")
    dealt = deal_folds([scans[row].label for row in rows], [split.groups[row] for row in rows], folds, seed=0)
    files = [folder / f"fold-{fold}-of-{folds}.csv" for fold in range(1, folds + 1)]
    for fold, file in enumerate(files, start=1):
        parts = list(split.parts)
        for row, number in zip(rows, dealt, strict=True):
            parts[row] = "val" if number == fold else "train"
        save_split(file, data.manifest, split.groups, parts)
    return files, {scan.path: group for scan, group in zip(scans, split.groups, strict=True)}


def mean_of(outlines: list[Any], name: str) -> float | None:
    known = all(scores and name in scores for scores in outlines)
    return statistics.fmean(scores[name] for scores in outlines) if known else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("recipes", nargs="+", choices=RECIPES, help="each is tested against the first")
    parser.add_argument("--label-column")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--only", type=int, nargs="+", help="these folds alone")
    parser.add_argument("--output", type=Path, default=Path("runs/recipes"))
    options = parser.parse_args()
    keep_freed_memory()

    files, groups = write_folds(options.root, options.label_column, options.folds, options.output)
    files = [files[fold - 1] for fold in options.only] if options.only else files
    rows, first = [], None
    for name in options.recipes:
        results = []
        for file in files:
            # The last epoch, as the best would be chosen on the scans that score it.
            fixed = {"data.split_file": file, "keep": "last", "score_test": False, "gradcam.scans": 0}
            fixed["data.label_column"] = options.label_column
            folder = options.output / name / file.stem
            results.append(
                fibonet.validate(finished_run(None, folder, options.root, 0, **RECIPES[name] | fixed).path)
            )
        right = np.concatenate([result.predictions.right for result in results]).astype(int)
        first = right if first is None else first
        paths = [path for result in results for path in result.predictions.paths]
        outlines = [result.metrics["val"].get("outlines") for result in results]
        rows.append(
            {
                "recipe": name,
                "accuracy": float(right.mean()),
                "By fold": " ".join(f"{result.metrics['val']['accuracy']:.3f}" for result in results),
                "p": sign_flip_p(right - first, [groups[path] for path in paths]),
                "Dice": mean_of(outlines, "dice"),
                "Dice by fold": " ".join(f"{scores['dice']:.3f}" for scores in outlines if scores),
                "Dice by patient": mean_of(outlines, "patient_dice"),
                "AUC for a tumour": mean_of(outlines, "slice_auc"),
            }
        )
    print(as_markdown(rows))


if __name__ == "__main__":
    main()
