"""A sweep's trials: the record of those so far, and the choice of the next."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from fibonet.errors import FibonetError
from fibonet.runs import formats
from fibonet.runs.folder import RunFolder
from fibonet.storage import require_free, write_json
from fibonet.sweeping.plan import SweepPlan

# Optuna's 10 would be most of a laptop's sweep.
_RANDOM_FIRST = 5
_FILE = "sweep.json"


@dataclass
class Trial:
    """It is open until it has a `score` or an `error`.

    Attributes:
        draws: What the sampler drew for the `settings`.
        deaths: How often the process ended in it without a word.
    """

    number: int
    settings: dict[str, Any]
    draws: dict[str, Any] = field(default_factory=dict)
    score: float | None = None
    error: str | None = None
    deaths: int = 0

    @property
    def is_open(self) -> bool:
        return self.score is None and self.error is None


def begun_settings(folder: Path) -> dict[str, Any] | None:
    """The shared settings of the sweep in `folder`, if any of its trials has trained."""
    file = folder / _FILE
    has_trained = file.is_file() and any(folder.glob("trial-*/checkpoints"))
    return _read(file)[0]["settings"] if has_trained else None


def _read(file: Path) -> tuple[dict[str, Any], list[Trial]]:
    try:
        stored = json.loads(file.read_bytes())
        formats.SWEEP.require_known(stored, file.parent)
        # What was in force before each became a setting.
        for name in ("finder", "init"):
            stored["settings"].setdefault(name, None)
        stored["settings"].setdefault("best_by", "accuracy")
        for name in ("healthy", "table", "label_column", "site_pattern", "sequences"):
            stored["settings"]["data"].setdefault(name, None)
        stored["settings"]["data"].setdefault("on_device", False)
        stored["settings"]["model"].setdefault("locate", False)
        return stored, [Trial(**trial) for trial in stored["trials"]]
    except (ValueError, KeyError, TypeError) as error:
        raise FibonetError(f"{file} is damaged. Start again with another --output.") from error


class Ledger:
    """`identity` is what must stay the same for a sweep to continue."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.folder = folder
        self.file, self.table, self.best = (folder / n for n in (_FILE, "trials.csv", "best.yaml"))
        self.identity = json.loads(json.dumps(identity, default=str))
        self.trials = self._stored_trials()

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.folder / f"trial-{trial.number:03}")

    def has_trained(self, trial: Trial) -> bool:
        run = self.run(trial)
        return trial.score is not None or run.finished or run.checkpoint("last").exists()

    def save(self) -> None:
        trials = json.loads(json.dumps([asdict(trial) for trial in self.trials], default=str))
        write_json(self.file, {"format_version": formats.SWEEP.version, **self.identity, "trials": trials})

    def _stored_trials(self) -> list[Trial]:
        if not self.file.is_file():
            runs = [path.name for path in self.folder.glob("trial-*")]
            require_free(self.folder, [self.table.name, self.best.name, *runs])
            return []
        stored, trials = _read(self.file)
        changed = [name for name, value in self.identity.items() if stored.get(name) != value]
        if changed and not any(self.has_trained(trial) for trial in trials):
            # Nothing was trained, so a corrected sweep may take its place.
            return []
        if changed:
            raise FibonetError(
                f"{self.folder} holds a sweep that differs in its {changed[0]}. Repeat the first command to "
                "continue it, or choose another --output."
            )
        for trial in trials:
            # Its cause may have passed, as a failed download's does, and trying again costs little.
            if not (self.has_trained(trial) or trial.deaths):
                trial.error = None
        return trials


def next_trial(plan: SweepPlan, earlier: Sequence[Trial]) -> Trial:
    """It follows from the earlier trials alone, so an interruption changes nothing."""
    number = len(earlier) + 1
    if plan.method == "grid":
        points = product(*(parameter.grid or () for parameter in plan.parameters.values()))
        return Trial(number, dict(zip(plan.parameters, next(islice(points, number - 1, None)), strict=True)))

    distributions: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(range(len(parameter.choices)))
        if parameter.choices
        else FloatDistribution(0, 1)
        for name, parameter in plan.parameters.items()
    }
    samplers = optuna.samplers
    sampler = (
        samplers.TPESampler(n_startup_trials=_RANDOM_FIRST, seed=number)
        if plan.method == "bayes"
        else samplers.RandomSampler(number)
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler, direction="maximize" if plan.maximise else "minimize")
    optuna.logging.set_verbosity(verbosity)
    # A failure counts as the worst score, or the search would keep returning to it.
    worst = float("-inf" if plan.maximise else "inf")
    for trial in earlier:
        value = worst if trial.score is None else trial.score
        study.add_trial(optuna.create_trial(params=trial.draws, distributions=distributions, value=value))
    draws: dict[str, Any] = study.ask(distributions).params
    return Trial(number, {name: plan.parameters[name].at(draw) for name, draw in draws.items()}, draws)
