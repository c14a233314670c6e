"""What a W&B sweep file asks for."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fibonet.errors import FibonetError, some
from fibonet.sweeping.space import MAX_GRID, Parameter, read_parameters

METHODS = ("grid", "random", "bayes")
# The first two change nothing in a search, wherever it runs.
_KEYS = ("name", "description", "program", "command", "method", "metric", "parameters", "run_cap")
_METRIC_KEYS = ("name", "goal", "target")
_ARGUMENT_MACROS = ("${args}", "${args_no_equals}")


@dataclass(frozen=True)
class SweepPlan:
    """`arguments` are those of `fit` in the file's command. `ignored` keys cannot be honoured locally."""

    method: str
    metric: str
    maximise: bool
    target: float | None
    parameters: dict[str, Parameter]
    run_cap: int | None
    arguments: list[str]
    ignored: list[str]

    @classmethod
    def of(cls, content: Mapping[str, Any], file: Path) -> SweepPlan:
        ignored = [str(key) for key in content if key not in _KEYS]
        method, metric = str(content.get("method")).casefold(), content.get("metric") or {}
        if method not in METHODS:
            raise FibonetError(f"`method` must be one of {', '.join(METHODS)}.")
        if not isinstance(metric, Mapping):
            raise FibonetError("`metric` needs a `name` and a `goal` below it.")
        ignored += [f"metric.{key}" for key in metric if key not in _METRIC_KEYS]
        name = str(metric.get("name", "final/val/accuracy"))
        # W&B minimises unless told otherwise, which for an accuracy is never what was meant.
        is_loss = any(word in name for word in ("loss", "brier", "error"))
        goal = str(metric.get("goal", "minimize" if is_loss else "maximize")).casefold()
        if goal.replace("s", "z") not in ("minimize", "maximize"):
            raise FibonetError("`metric.goal` must be maximize or minimize.")
        target, run_cap = metric.get("target"), content.get("run_cap")
        if not (isinstance(target, int | float | None) and isinstance(run_cap, int | None)):
            raise FibonetError("`metric.target` must be a number, and `run_cap` a whole number.")
        parameters = read_parameters(content.get("parameters"), ignored)
        arguments = _fit_arguments(content.get("command"), file, ignored)
        plan = cls(method, name, goal.startswith("max"), target, parameters, run_cap, arguments, ignored)
        if (plan.grid_size or 0) > MAX_GRID:
            raise FibonetError(f"The grid has over {MAX_GRID:,} points. Use method: random.")
        return plan

    @property
    def grid_size(self) -> int | None:
        if self.method != "grid":
            return None
        if endless := [name for name, parameter in self.parameters.items() if not parameter.grid]:
            raise FibonetError(f"A grid needs a list of `values` for {some(endless)}. Or use method: random.")
        return math.prod(len(parameter.grid or ()) for parameter in self.parameters.values())

    def is_reached_by(self, score: float) -> bool:
        return self.target is not None and (score >= self.target if self.maximise else score <= self.target)


def _fit_arguments(command: Any, file: Path, ignored: list[str]) -> list[str]:
    if command is None:
        return []
    if not isinstance(command, list) or "fit" not in command:
        raise FibonetError("`command` must be a list of words that runs `fibonet fit`.")
    arguments: list[str] = []
    for word in map(str, command[command.index("fit") + 1 :]):
        # As in an agent, a variable that is not set stands for its own name.
        word = re.sub(r"\$\{envvar:([A-Z0-9_]*)\}", lambda match: os.environ.get(match[1], match[1]), word)
        if word.startswith("${"):
            ignored += [f"command's {word}"] * (word not in _ARGUMENT_MACROS)
        elif word.startswith("--config="):
            arguments += ["--config", _located(word.removeprefix("--config="), file)]
        else:
            arguments.append(_located(word, file) if arguments[-1:] in (["--config"], ["-c"]) else word)
    return arguments


def _located(config: str, file: Path) -> str:
    """An agent starts in the project's folder, which may be any folder above the sweep file."""
    places = (folder / config for folder in (Path(), *file.absolute().parents))
    return str(next((place for place in places if place.is_file()), config))
