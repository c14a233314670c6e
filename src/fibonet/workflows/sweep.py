"""`sweep`: a W&B sweep file, run here with no account or server."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fibonet.config.files import located
from fibonet.config.sweep import SweepConfig, as_word
from fibonet.errors import FibonetError, some
from fibonet.inference.checkpoint import grouping_version, preprocessing_version
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves
from fibonet.storage import PathLike, require_outside, write_text
from fibonet.sweeping.ledger import Ledger, Trial, begun_settings, next_trial
from fibonet.tables import write_table
from fibonet.workflows.fit import run_fit

log = logging.getLogger(__name__)

DEFAULT_COUNT = 20
_MOST_DEATHS = 2


@dataclass(frozen=True)
class Sweep:
    """`table` has the rows of `trials.csv`, best first."""

    table: list[dict[str, Any]]
    best_run: Path
    best_config: Path
    folder: Path


def sweep(
    file: PathLike, count: int | None = None, output: PathLike | None = None, **overrides: Any
) -> Sweep:
    """Run `count` trials in all. Keywords are settings of `fit` for each: `data={"root": "scans"}`."""
    return run_sweep(file, count, output, [], overrides)


def run_sweep(
    file: PathLike,
    count: int | None,
    output: PathLike | None,
    arguments: Sequence[str],
    overrides: Mapping[str, Any] | None = None,
) -> Sweep:
    folder = RunFolder.at(output).path
    config = SweepConfig(located(Path(file).expanduser()), arguments, overrides or {}, begun_settings(folder))
    plan = config.plan
    count = plan.run_cap or plan.grid_size or DEFAULT_COUNT if count is None else count
    if count < 1:
        raise FibonetError("--count must be at least 1.")
    count = min(count, plan.grid_size or count)
    require_outside(folder, config.shared.values.data.root)
    with RunFolder(folder).claimed():
        # A sweep that an earlier release began goes on reading and grouping the scans as it did.
        shared, trials = config.shared, list(map(RunFolder, folder.glob("trial-*")))
        shared.version = min([shared.version, *map(preprocessing_version, trials)])
        shared.grouping = min([shared.grouping, *map(grouping_version, trials)])
        return _run_trials(config, Ledger(folder, config.identity), count)


def _run_trials(config: SweepConfig, ledger: Ledger, count: int) -> Sweep:
    plan, folder = config.plan, ledger.folder
    for number in range(1, count + 1):
        if number > len(ledger.trials):
            if any(trial.score is not None and plan.is_reached_by(trial.score) for trial in ledger.trials):
                break
            ledger.trials.append(next_trial(plan, ledger.trials))
        if (trial := ledger.trials[number - 1]).is_open:
            log.info("\nTrial %d of %d in %s: %s", number, count, folder, as_word(trial.settings))
            _attempt(trial, ledger, config)
            _rank(ledger, config)
    if ranked := _rank(ledger, config):
        return ranked
    errors = dict.fromkeys(str(trial.error) for trial in ledger.trials)
    raise FibonetError(f"Every trial of the sweep failed: {some(errors, 2)}")


def _attempt(trial: Trial, ledger: Ledger, config: SweepConfig) -> None:
    run = ledger.run(trial)
    last = run.checkpoint("last")
    if trial.deaths >= _MOST_DEATHS and not last.exists():
        trial.error = "The process was killed twice in its first epoch, perhaps for lack of memory."
    else:
        # Counted beforehand, as a killed process writes nothing.
        trial.deaths += 1
        ledger.save()
        try:
            if not run.finished:
                run_fit(
                    config.for_trial(
                        trial.settings, output=run.path, ckpt_path=last if last.exists() else None
                    )
                )
            trial.score = _score(run, config)
        except OSError:
            # A full disk is no verdict on the trial.
            raise
        except Exception as error:
            trial.error = str(error).partition("\n")[0] or type(error).__name__
        finally:
            trial.deaths -= 1
            ledger.save()
    ledger.save()
    log.info(
        "Trial %d: %s",
        trial.number,
        f"failed. {trial.error}" if trial.error else f"{config.plan.metric} {trial.score:.4f}",
    )


def _score(run: RunFolder, config: SweepConfig) -> float:
    """As W&B reads a metric: its last value."""
    metrics, name = run.read_metrics(), config.plan.metric
    if metrics["split"]["identity"] != config.identity["split"]:
        raise FibonetError("The scans changed during the sweep, so this trial had another split.")
    if name.startswith("final/"):
        score = metrics["val"][name.removeprefix("final/val/")]
    else:
        score = next(reversed(read_curves(run)[0].get(name, {}).values()), None)
    if score is None or not math.isfinite(score):
        raise FibonetError(f"{name} is not defined for this run.")
    return score


def _rank(ledger: Ledger, config: SweepConfig) -> Sweep | None:
    """Writes the table and the best config. None while no trial has a score."""
    plan = config.plan
    sign = -1 if plan.maximise else 1
    trials = sorted(ledger.trials, key=lambda trial: math.inf if trial.score is None else sign * trial.score)
    table = [
        {
            "rank": None if trial.score is None else rank,
            "run": ledger.run(trial).path.name,
            plan.metric: trial.score,
        }
        | {name: as_word(value) for name, value in trial.settings.items()}
        | {"error": trial.error}
        for rank, trial in enumerate(trials, start=1)
    ]
    write_table(ledger.table, list(table[0]), (list(row.values()) for row in table))
    if trials[0].score is None:
        return None
    best = ledger.run(trials[0])
    write_text(ledger.best, f"# The settings of {best.path.name}.\n{config.standalone(trials[0].settings)}")
    return Sweep(table, best.path, ledger.best, ledger.folder)
