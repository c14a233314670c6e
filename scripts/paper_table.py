"""Table I or II of the Fibonacci-Net paper, and its Figure 4. Run it again to continue, or to add rows.

python scripts/paper_table.py I --classes 4 --root DATA/brain-4 --rows abiwinanda fibonacci
"""

import argparse
import logging
import shutil
from pathlib import Path
from typing import Any

import yaml
from finishing import finished_run

import fibonet
from fibonet.evaluation import wording
from fibonet.runs.folder import RunFolder
from fibonet.storage import write_text

PAPER = Path(__file__).parents[1] / "configs" / "paper"
BASELINES = ("vgg16", "resnet50", "inception_v3", "densenet121", "mobilenet_v2", "abiwinanda", "brainmrnet")
ABLATIONS = ("no_skips", "skip_2_4", "skip_3_5_16", "skip_3_5_24")
# The paper's own network ends both tables, and is trained once.
PROPOSED = {"fibonacci": PAPER / "ablations" / "both_skips.yaml"}
TABLES = {
    "I": {name: PAPER / "baselines" / f"{name}.yaml" for name in (*BASELINES, "pit", "convnext_v2")}
    | PROPOSED,
    "II": {name: PAPER / "ablations" / f"{name}.yaml" for name in ABLATIONS} | PROPOSED,
}


def settings_for(row: str, options: argparse.Namespace) -> dict[str, Any]:
    config = yaml.safe_load((PAPER / f"{options.classes}class.yaml").read_bytes())
    settings = {"data.name": config["data"]["name"], "data.split": options.split}
    if row in TABLES["II"]:
        settings["model.network.init_args.blocks"] = config["model"]["network"]["init_args"]["blocks"]
    return settings | ({"trainer.max_epochs": options.epochs} if options.epochs else {})


def table_row(name: str, scores: dict[str, Any] | None) -> dict[str, Any]:
    found = scores or {}
    return {
        "model": name,
        "accuracy": found.get("accuracy", "not measured"),
        "accuracy_low": found.get("accuracy_low"),
        "accuracy_high": found.get("accuracy_high"),
        **{key: found.get(f"{key}_weighted") for key in ("f1", "precision", "recall")},
        "Seconds an epoch": scores and round(scores["seconds"] / scores["epochs"], 1),
        "parameters": found.get("parameters"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument(
        "--classes", type=int, choices=[4, 15, 44], default=44, help="which of the paper's sets"
    )
    parser.add_argument("--root", help="that set, or your own data; without it, the set is fetched")
    parser.add_argument("--rows", nargs="*", help="train only these; other finished rows still appear")
    parser.add_argument(
        "--split", choices=["random", "grouped"], default="random", help="the paper's is random"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the split and training")
    parser.add_argument("--epochs", type=int, help="in place of the paper's 25")
    parser.add_argument("--output", type=Path, default=Path("runs/paper"))
    options = parser.parse_args()
    configs = TABLES[options.table]
    if unknown := set(options.rows or ()) - set(configs):
        parser.error(f"Table {options.table} has no row {min(unknown)}. It has {', '.join(configs)}.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fibonet").setLevel(logging.INFO)

    length = f"-{options.epochs}epochs" if options.epochs else ""
    folder = options.output / f"{options.classes}class-{options.split}-seed{options.seed}{length}"
    for row in configs if options.rows is None else options.rows:
        try:
            finished_run(configs[row], folder / row, options.root, options.seed, **settings_for(row, options))
        except fibonet.FibonetError as error:
            logging.error("%s is not measured: %s", row, error)

    finished = [folder / row for row in configs if RunFolder(folder / row).finished]
    if not finished:
        raise SystemExit("error: no row is finished.")
    if len({RunFolder(run).read_metrics()["split"]["identity"] for run in finished}) > 1:
        raise SystemExit(
            f"error: the rows in {folder} were trained on different data. Use an --output for each set."
        )
    target = folder / f"table-{options.table}"
    shutil.rmtree(target / "compare", ignore_errors=True)
    scores = {row["run"]: row for row in fibonet.compare(finished, target / "compare").table}
    rows = [table_row(name, scores.get(name)) for name in configs]
    for suffix, kind in wording.SUFFIXES.items():
        write_text(target / f"table.{suffix}", wording.FORMATS[kind](rows) + "\n")
    print(wording.as_text(rows), f"Files: {target}; Figure 4 is compare/curves and compare/macro", sep="\n")


if __name__ == "__main__":
    main()
