"""The table of docs/results.md. Trains the rows that a CSV file lacks, adds them to it, and prints it.

python scripts/reproduce.py DATA --sets brain-4 cheng --splits grouped --models default pretrained
"""

import argparse
import itertools
import logging
from pathlib import Path
from typing import Any

import torch
import yaml
from finishing import finished_run

import fibonet
from fibonet.runs.folder import RunFolder
from fibonet.storage import locked
from fibonet.tables import read_table, write_table

CONFIGS = Path(__file__).parents[1] / "configs"
# Each set's folder, and the name of its configs.
SETS = {
    "brain-4": ("brain-4", "4class.yaml"),
    "brain-15": ("brain-44", "15class.yaml"),
    "brain-44": ("brain-44", "44class.yaml"),
    "cheng": ("cheng", "4class.yaml"),
}
SPLITS = ("grouped", "random")
MODELS = ("paper", "small", "distilled", "efficientnet", "default", "pretrained")
SMALL = {"data.image_size": 96, "model.locate": False}
KEY = ("set", "split", "model", "seed")
SHARES = (
    *("val_accuracy", "accuracy", "low", "high"),
    *("balanced_accuracy", "f1_macro", "auc_macro", "pixel_matcher"),
)
COLUMNS = (*KEY, *SHARES, "parameters", "seconds", "device", "threads", "split_identity")


def trained(options: argparse.Namespace, name: str, split: str, model: str, seed: int) -> RunFolder:
    folder, config = SETS[name]
    settings: dict[str, Any] = {"data.split": split, "score_test": False}
    if model in ("efficientnet", "pretrained"):
        settings |= yaml.safe_load((CONFIGS / f"{model}.yaml").read_bytes())
    if model in ("small", "distilled"):
        settings |= SMALL
    if model == "distilled":
        settings["teacher"] = trained(options, name, split, "efficientnet", seed).path
    file = CONFIGS / "paper" / config if model == "paper" else CONFIGS / config
    run = options.output / f"{name}-{split}-{model}-seed{seed}"
    return finished_run(file, run, str(options.data / folder), seed, **settings)


def scores(run: RunFolder) -> dict[str, Any]:
    if "test" not in run.read_metrics():
        fibonet.test(run.path)
    metrics, (row,) = run.read_metrics(), fibonet.compare([run.path]).table
    row |= {"low": row["accuracy_low"], "high": row["accuracy_high"]}
    return {name: f"{row[name]:.3f}" for name in SHARES} | {
        "parameters": row["parameters"],
        "seconds": round(row["seconds"]),
        "device": metrics["training"]["device"],
        "threads": torch.get_num_threads(),
        "split_identity": metrics["split"]["identity"],
    }


def read_rows(file: Path) -> dict[tuple[str, ...], dict[str, Any]]:
    names = {name: [name.replace("_", "")] for name in COLUMNS}
    rows = read_table(file, names, COLUMNS).rows.values() if file.exists() else ()
    return {tuple(row[name] for name in KEY): row for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder that holds brain-4, brain-44 and cheng")
    add("--sets", nargs="+", choices=SETS, default=list(SETS))
    add("--splits", nargs="+", choices=SPLITS, default=SPLITS)
    add("--models", nargs="*", choices=MODELS, default=MODELS)
    add("--seeds", type=int, nargs="+", default=[0], help="of the split and the training")
    add("--output", type=Path, default=Path("runs/reproduce"))
    add("--table", type=Path, default=Path("runs/reproduce/results.csv"))
    add(
        "--validate", action="store_true", help="train and print validation scores; leave the test sets alone"
    )
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fibonet").setLevel(logging.INFO)

    for cell in itertools.product(options.sets, options.splits, options.models, options.seeds):
        if options.validate:
            print(*cell, f"validates at {trained(options, *cell).read_metrics()['val']['accuracy']:.3f}")
        elif (key := tuple(map(str, cell))) not in read_rows(options.table):
            row = dict(zip(KEY, key, strict=True)) | scores(trained(options, *cell))
            # Several of these scripts may share one table.
            with locked(options.table):
                rows = read_rows(options.table) | {key: row}
                lines = ([values[name] for name in COLUMNS] for _, values in sorted(rows.items()))
                write_table(options.table, COLUMNS, lines)
    for row in read_rows(options.table).values():
        print("{set:9}{split:8}{model:13}seed {seed}  {accuracy} ({low} to {high})".format(**row))


if __name__ == "__main__":
    main()
