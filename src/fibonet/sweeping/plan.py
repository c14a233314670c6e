"""What a W&B sweep file asks for: the method, the metric, and the values of each parameter."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from fibonet.errors import FibonetError, some

METHODS = ("grid", "random", "bayes")
MAX_GRID = 100_000
_PARAMETER_KEYS = {"value", "values", "probabilities", "distribution", "min", "max", "mu", "sigma", "q"}
_SHAPES = ("uniform", "log_uniform", "log_uniform_values", "inv_log_uniform", "inv_log_uniform_values")
_NORMALS = ("normal", "log_normal")
_EDGE = 1e-9
# The first two change nothing in a search, wherever it runs.
_KEYS = ("name", "description", "program", "command", "method", "metric", "parameters", "run_cap")
_METRIC_KEYS = ("name", "goal", "target")
_ARGUMENT_MACROS = ("${args}", "${args_no_equals}")


@dataclass(frozen=True)
class Parameter:
    """Either unordered `choices`, or a `quantile` function from 0 to 1.

    Attributes:
        grid: All its values, where they can be listed.
    """

    choices: list[Any] | None = None
    quantile: Callable[[float], Any] | None = None
    grid: list[Any] | None = None

    def at(self, draw: float) -> Any:
        """The value for a choice's number, or for a quantile."""
        if self.quantile:
            return self.quantile(min(max(draw, _EDGE), 1 - _EDGE))
        assert self.choices
        return self.choices[int(draw)]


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
        parameters = _read_parameters(content.get("parameters"), ignored)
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


def _read_parameters(specs: Any, ignored: list[str], prefix: str = "") -> dict[str, Parameter]:
    """By dotted name. Keys that mean nothing here are added to `ignored`."""
    if not (isinstance(specs, Mapping) and specs):
        raise FibonetError(f"`{prefix}parameters` must name the settings to sweep, such as model.lr.")
    parameters: dict[str, Parameter] = {}
    for key, spec in specs.items():
        name = f"{prefix}{key}"
        if not isinstance(spec, Mapping):
            raise FibonetError(f"Give {name} a `value`, a list of `values`, or a `min` and a `max`.")
        if "parameters" in spec:
            parameters |= _read_parameters(spec["parameters"], ignored, f"{name}.")
            continue
        ignored += [f"parameters.{name}.{entry}" for entry in spec if entry not in _PARAMETER_KEYS]
        try:
            parameters[name] = _parameter(spec)
            parameters[name].at(0)
        except KeyError as error:
            raise FibonetError(f"The parameter {name} needs {error}.") from error
        except (ValueError, TypeError, ArithmeticError) as error:
            raise FibonetError(f"Correct the parameter {name}: {error}.") from error
    return parameters


def _parameter(spec: Mapping[str, Any]) -> Parameter:
    if "value" in spec or "values" in spec:
        values = [spec["value"]] if "value" in spec else spec["values"]
        if not (isinstance(values, list) and values):
            raise ValueError("`values` must be a list")
        if "probabilities" not in spec:
            return Parameter(choices=values, grid=values)
        ends = np.cumsum(spec["probabilities"], dtype=float)
        if len(ends) != len(values) or not math.isclose(ends[-1], 1, abs_tol=1e-6):
            raise ValueError("it needs a probability for each value, and they must sum to 1")
        return Parameter(quantile=lambda u: values[np.searchsorted(ends[:-1], u, "right")], grid=values)

    whole = all(isinstance(spec.get(end), int) for end in ("min", "max"))
    kind = str(spec.get("distribution", "int_uniform" if whole else "uniform"))
    if kind == "int_uniform":
        low, high = map(int, _range(spec))
        numbers = range(low, high + 1)
        return Parameter(
            quantile=lambda u: numbers[int(u * len(numbers))], grid=list(numbers[: MAX_GRID + 1])
        )
    smooth = _quantile(kind.removeprefix("q_"), spec)
    if not kind.startswith("q_"):
        return Parameter(quantile=lambda u: float(f"{smooth(u):.6g}"))

    step = float(spec.get("q", 1))

    def multiple(count: int) -> float:
        return count * int(step) if step.is_integer() else round(count * step, 12)

    counts = range(round(smooth(0) / step), round(smooth(1) / step) + 1) if kind == "q_uniform" else range(0)
    grid = [multiple(count) for count in counts[: MAX_GRID + 1]]
    return Parameter(quantile=lambda u: multiple(round(smooth(u) / step)), grid=grid or None)


def _quantile(kind: str, spec: Mapping[str, Any]) -> Callable[[float], float]:
    if kind in _NORMALS:
        normal = NormalDist(float(spec.get("mu", 0)), float(spec.get("sigma", 1)))
        return normal.inv_cdf if kind == "normal" else lambda u: math.exp(normal.inv_cdf(u))
    if kind not in _SHAPES:
        raise ValueError(f"the distribution {kind} is unknown")
    low, high = _range(spec)
    if kind == "uniform":
        return lambda u: low + u * (high - low)
    if kind.endswith("_values"):
        if low <= 0:
            raise ValueError("`min` must be above 0 on a log scale")
        # The inverse of a log-uniform number is log-uniform too.
        return lambda u: low * (high / low) ** u
    # These two take their limits as logarithms.
    return lambda u: math.exp((low + u * (high - low)) * (-1 if kind.startswith("inv") else 1))


def _range(spec: Mapping[str, Any]) -> tuple[float, float]:
    low, high = float(spec["min"]), float(spec["max"])
    if not low <= high:
        raise ValueError("`min` is above `max`")
    return low, high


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
            if word not in _ARGUMENT_MACROS:
                ignored.append(f"command's {word}")
        elif word.startswith("--config="):
            arguments += ["--config", _located(word.removeprefix("--config="), file)]
        else:
            arguments.append(_located(word, file) if arguments[-1:] in (["--config"], ["-c"]) else word)
    return arguments


def _located(config: str, file: Path) -> str:
    """An agent starts in the project's folder, which may be any folder above the sweep file."""
    places = (folder / config for folder in (Path(), *file.absolute().parents))
    return str(next((place for place in places if place.is_file()), config))
