"""`compare`: finished runs in one table and figure, with paired differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fibonet.data.splitting.splits import load_groups
from fibonet.errors import FibonetError, some
from fibonet.evaluation.comparison import Entrant, by_test_set, paired_differences, score_row
from fibonet.evaluation.wording import FORMATS, SUFFIXES
from fibonet.runs.folder import RunFolder, short_names
from fibonet.runs.history import read_curves
from fibonet.runs.predictions import Predictions
from fibonet.storage import PathLike, as_paths, require_free, require_outside, write_text

MAX_RUNS = 200

_FILES = [
    *(f"{table}.{kind}" for table in ("table", "differences") for kind in SUFFIXES),
    *(f"{figure}.{kind}" for figure in ("curves", "accuracy", "macro") for kind in ("pdf", "png")),
]


@dataclass(frozen=True)
class Comparison:
    """The rows of `table.csv` and of `differences.csv`, and why some runs were not paired."""

    table: list[dict[str, Any]]
    differences: list[dict[str, Any]]
    notes: list[str]


def compare(runs: PathLike | Sequence[PathLike], output: PathLike | None = None) -> Comparison:
    """Run folders, or folders that `test --output` wrote. `output` gets the tables and figures as files."""
    paths = short_names([_finished(run).path for run in as_paths(runs)], MAX_RUNS)
    folders = {name: RunFolder(path) for name, path in paths.items()}
    target = Path(output).expanduser() if output else None
    if target:
        require_free(target, _FILES)
        for run in folders.values():
            require_outside(target, run.data_root)
    entrants = {name: _read(run) for name, run in folders.items()}
    sets = by_test_set(entrants)
    notes = []
    if len(sets) > 1:
        notes.append(
            f"Not paired, because their test sets differ: {'; '.join(some(names) for names in sets)}. "
            "To pair runs, train them with one data.split_seed or data.split_file."
        )
    if untested := [name for name, entrant in entrants.items() if not entrant.predictions]:
        notes.append(f"Not paired, for lack of test predictions or of split.csv: {some(untested)}.")
    differences = []
    for names in sets:
        if len(names) > 1:
            differences += paired_differences({name: entrants[name] for name in names})
    table = [score_row(name, entrant) for name, entrant in entrants.items()]
    comparison = Comparison(table, differences, notes)
    if target:
        _save_figures(target, comparison, folders)
        _save_tables(target, comparison)
    return comparison


def _finished(path: Path) -> RunFolder:
    run = RunFolder.keeping(path)
    if run is None:
        raise FibonetError(
            f"{path} is not a finished run. Give folders that have a metrics.json; "
            "`fibonet test RUN --output DIR` makes one from any checkpoint."
        )
    return run


def _read(run: RunFolder) -> Entrant:
    metrics = run.read_metrics()
    if "test" not in metrics or not run.split.exists():
        return Entrant(metrics, None, [])
    predictions = Predictions.load(run.predictions).in_order()
    groups = load_groups(run.split)
    if lost := [path for path in predictions.paths if path not in groups]:
        raise FibonetError(f"{run.split} lacks {some(lost, 3)}. Restore the file.")
    return Entrant(metrics, predictions, [groups[path] for path in predictions.paths])


def _save_tables(folder: Path, comparison: Comparison) -> None:
    for name, rows in (("table", comparison.table), ("differences", comparison.differences)):
        if rows:
            for suffix, kind in SUFFIXES.items():
                write_text(folder / f"{name}.{suffix}", FORMATS[kind](rows) + "\n")


def _save_figures(folder: Path, comparison: Comparison, runs: dict[str, RunFolder]) -> None:
    # Here, because matplotlib is slow to import and a printed table needs none of it.
    from fibonet.evaluation import figures

    curves = {name: found for name, run in runs.items() if (found := read_curves(run))}
    accuracies, macro = {}, {}
    for row in comparison.table:
        if row["accuracy"] is not None:
            interval = None if row["accuracy_low"] is None else [row["accuracy_low"], row["accuracy_high"]]
            accuracies[row["run"]] = row["accuracy"], interval
            macro[row["run"]] = [row["precision_macro"], row["recall_macro"], row["f1_macro"]]
    with figures.house_style():
        if curves:
            figures.save_figure(figures.compared_curves(curves), folder / "curves")
        if accuracies:
            figure = figures.score_intervals(accuracies, "Test accuracy, with 95% interval")
            figures.save_figure(figure, folder / "accuracy")
            figure = figures.score_bars(macro, ("Precision", "Recall", "F1"), "Macro average")
            figures.save_figure(figure, folder / "macro")
