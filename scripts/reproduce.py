"""Train one config on several seeds and print its test scores. Finished runs are reused.

python scripts/reproduce.py configs/4class.yaml --root DATA/brain-4 --seeds 0 1 2
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import fibonet
from fibonet.runs.folder import RunFolder

SCORES = ("accuracy", "balanced_accuracy", "f1_macro", "auc_macro")


def finished_metrics(config: Path, root: str | None, seed: int, run: RunFolder) -> dict[str, Any]:
    if not run.finished:
        last = run.checkpoint("last")
        fibonet.fit(
            config,
            output=run.path,
            ckpt_path=last if last.exists() else None,
            seed_everything=seed,
            data={"root": root, "split_seed": seed},
        )
    return run.read_metrics()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--root", help="the data; without it, the config's set is fetched")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the split and training")
    parser.add_argument("--output", type=Path, default=Path("runs/reproduce"))
    options = parser.parse_args()

    name = f"{options.config.resolve().parent.name}-{options.config.stem}"
    runs = [
        finished_metrics(options.config, options.root, seed, RunFolder(options.output / f"{name}-seed{seed}"))
        for seed in options.seeds
    ]
    print(f"{options.config}, seeds {options.seeds}, {runs[0]['split']['description']}")
    for score in SCORES:
        values = [run["test"][score] for run in runs]
        print(f"{score:18} mean {statistics.mean(values):.3f}  of", *(f"{value:.3f}" for value in values))


if __name__ == "__main__":
    main()
