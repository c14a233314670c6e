"""Do the skip branches make Fibonacci-Net look at the tumour? Needs a manifest with masks.

Trains with and without them, ranks methods and layers on validation scans, and scores the test scans once.

python scripts/localisation.py DATA/cheng --seeds 0 1 2
"""

import argparse
import statistics
from itertools import product
from pathlib import Path
from typing import Any

from finishing import finished_run

import fibonet
from fibonet.evaluation.wording import as_markdown

METHODS = ("gradcam", "gradcam++", "hirescam", "layercam")
SCORES = ("peak_in_tumour", "heat_share")
VARIANTS = {"skips": True, "no-skips": False}
BLOCKS = range(7)


def localise(runs: dict[str, list[Path]], part: str, method: str, layer: str) -> dict[str, list[Any]]:
    """For each variant and for the centre guess, the scores by seed."""
    found: dict[str, list[Any]] = {name: [] for name in (*runs, "centre")}
    for pair in zip(*runs.values(), strict=True):
        scores = fibonet.gradcam(pair, part=part, method=method, layer=layer).summary["localisation"]
        if scores is None:
            raise SystemExit("error: the data has no tumour masks. Give a manifest with a `mask` column.")
        for name, summary in zip(found, (*scores["runs"].values(), scores["centre"]), strict=True):
            found[name].append(summary)
    return found


def mean(by_seed: list[Any], score: str) -> float:
    return statistics.fmean(summary[score] for summary in by_seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--config", type=Path, help="a recipe other than the default")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the split and training")
    parser.add_argument("--output", type=Path, default=Path("runs/localisation"))
    options = parser.parse_args()

    runs: dict[str, list[Path]] = {name: [] for name in VARIANTS}
    for seed, (name, skips) in product(options.seeds, VARIANTS.items()):
        branches = {f"model.network.init_args.skip_{branch}": skips for branch in ("2_to_4", "3_to_5")}
        # The paper's network has no locator. Unflipped, the class comes from the same pass as its heat map.
        settings = branches | {"model.locate": False, "data.image_size": 96, "model.flip_average": False}
        folder = options.output / f"{name}-seed{seed}"
        runs[name].append(finished_run(options.config, folder, options.root, seed, **settings).path)

    # One seed's validation scans may be another's test scans, so each seed makes its own choice.
    by_choice = {
        (method, f"blocks.{block}"): localise(runs, "val", method, f"blocks.{block}")
        for method, block in product(METHODS, BLOCKS)
    }
    rows = [
        {"method": method, "layer": layer}
        | {f"{name}: {score}": mean(found[name], score) for score, name in product(SCORES, VARIANTS)}
        for (method, layer), found in by_choice.items()
    ]
    print("Validation", as_markdown(rows), sep="\n")

    rows = []
    for index, seed in enumerate(options.seeds):
        seed_runs = {name: paths[index : index + 1] for name, paths in runs.items()}
        peaks = {key: sum(found[n][index][SCORES[0]] for n in VARIANTS) for key, found in by_choice.items()}
        for method, layer in (max(peaks, key=peaks.__getitem__), ("gradcam", f"blocks.{BLOCKS[-1]}")):
            found = localise(seed_runs, "test", method, layer)
            rows.append(
                {"seed": seed, "method": method, "layer": layer}
                | {f"{name}: {score}": mean(found[name], score) for score, name in product(SCORES, found)}
            )
    print("\nTest, with the best choice on validation, and with plain Grad-CAM", as_markdown(rows), sep="\n")


if __name__ == "__main__":
    main()
