"""A classifier's settings to try, in batches that share their work."""

import copy
import math
import random
import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from fibonet.ensembles import storing
from fibonet.ensembles.base import logits_of
from fibonet.ensembles.classifiers import find_kind
from fibonet.ensembles.fitted import durable
from fibonet.errors import FibonetError

Settings = dict[str, Any]

MAX_FITS = 10_000
MAX_VALUES = 10_000
_REHEARSAL_ROWS = 60
# These change how a model is computed, never what it predicts.
_IDLE = ("cache_size", "n_jobs", "leaf_size", "oob_score", "verbose")


class Grid:
    """In `axes`, a list or a `from` and `to` is searched, and any other value is fixed."""

    def __init__(self, name: str, axes: Mapping[str, Any] | None, budget: int | None, seed: int) -> None:
        self.name, self.kind, self.seed, self.budget = name, find_kind(name), seed, budget
        self.axes = {
            str(key): _values(name, key, own) for key, own in (axes or {}).items() if key not in _IDLE
        }
        self._rehearse()

    def seeded(self, seed: int) -> Grid:
        other = copy.copy(self)
        other.seed = seed
        return other

    def model(self, settings: Settings) -> Any:
        return self.kind.model(settings, self.seed)

    def batches(self, rows: int, classes: int) -> list[list[Settings]]:
        """Without the values that cannot apply to so many training rows and classes."""
        axes = dict(self.axes)
        if "priors" in axes:
            axes["priors"] = [own for own in axes["priors"] if own is None or len(own) == classes] or [None]
        if neighbours := getattr(self.model({}), "n_neighbors", None):
            axes["n_neighbors"] = list(
                dict.fromkeys(min(k, rows) for k in axes.get("n_neighbors", [neighbours]))
            )
        free = {key: axes.pop(key) for key in self.kind.free if key in axes}
        fits = math.prod(map(len, axes.values()))
        if min(fits, self.budget or fits) > MAX_FITS:
            raise FibonetError(f"The grid of {self.name} needs over {MAX_FITS:,} fits. Set search.budget.")
        batches: dict[str, list[Settings]] = {}
        for number in sorted(random.Random(self.seed).sample(range(fits), min(fits, self.budget or fits))):
            places = np.unravel_index(number, [len(values) for values in axes.values()] or [1])
            point = {key: values[place] for (key, values), place in zip(axes.items(), places, strict=False)}
            apart = repr({key: value for key, value in point.items() if key not in self.kind.sharing})
            batches.setdefault(apart, []).extend(
                point | dict(zip(free, own, strict=True)) for own in product(*free.values())
            )
        return list(batches.values())

    def _rehearse(self) -> None:
        """A wrong setting, or a model that cannot be stored, shows before any long work."""
        targets = np.arange(_REHEARSAL_ROWS) % 2
        features = np.random.RandomState(0).rand(_REHEARSAL_ROWS, 4) + targets[:, None]
        try:
            for key, values in self.axes.items():
                for value in values:
                    model = self.model({key: value})
                    if hasattr(model, "_parameter_constraints"):
                        model._validate_params()
            first = self.batches(_REHEARSAL_ROWS, 2)[0][0]
            with warnings.catch_warnings(action="ignore"):
                model = self.model(first).fit(features, targets)
                logits_of(model, features)
                model = durable(self.name, model, features, targets)
        except (ValueError, TypeError) as error:
            raise FibonetError(f"Correct the classifier {self.name}: {error}") from error
        storing.require_storable(model, self.name)


def _values(name: str, key: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping) and given.keys() == {"from", "to"}:
        whole = all(isinstance(end, int) for end in given.values())
        given = list(range(given["from"], given["to"] + 1)[: MAX_VALUES + 1]) if whole else []
    values = given if isinstance(given, list) else [given]
    if not 1 <= len(values) <= MAX_VALUES:
        raise FibonetError(
            f"Give {key} of {name} 1 to {MAX_VALUES:,} values. `from` and `to` are whole numbers."
        )
    # As the papers' tables write it.
    return [None if value == "None" else value for value in values]
