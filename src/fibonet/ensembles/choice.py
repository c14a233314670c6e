"""The model step of `ensemble`: a search over deep features, or the fixed vote on region maps."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.classifiers import Problem
from fibonet.ensembles.extractors import RegionSettings
from fibonet.ensembles.search import Search, SearchSettings
from fibonet.ensembles.svd import EnergySVD
from fibonet.ensembles.treatments import treat
from fibonet.ensembles.tuning import Candidate, Grid, Validation, tune
from fibonet.errors import FibonetError, some
from fibonet.tables import write_table

Features = Callable[[str], tuple[Matrix, Matrix]]

_SEARCH_COLUMNS = ("extractors", "treatment", "classifier", "val_accuracy", "val_loss", "settings")
_REGION_VOTERS: dict[str, Any] = {"svm_linear": None, "gaussian_nb": None, "knn": {"n_neighbors": 3}}


@dataclass(frozen=True)
class Choice:
    """`treat` fits the winner's treatment, as `treatments.treat` does. `search` is for `metrics.json`."""

    winner: Candidate
    description: str
    treat: Callable[[Matrix, Indices], tuple[Any, Matrix, Indices]]
    notes: list[str] = field(default_factory=list)
    search: dict[str, Any] | None = None


def grids_for(
    method: str, classifiers: Mapping[str, Mapping[str, Any] | None], budget: int | None, seed: int
) -> list[Grid]:
    """`sso_svd` has fixed voters in place of `classifiers`."""
    named = _REGION_VOTERS if method == "sso_svd" else classifiers
    return [Grid(name, axes, budget, seed) for name, axes in named.items()]


def search_deep_features(
    grids: Sequence[Grid],
    features: Features,
    families: Mapping[str, str],
    targets: Indices,
    validation: Validation,
    settings: SearchSettings,
    seed: int,
) -> Choice:
    search = Search(features, families, targets, validation, grids, settings, seed)
    winner = search.run()
    summary = {
        "winner": _row(winner),
        "top": search.top,
        "inference_ms": search.inference_times(winner),
        "candidates": [_row(candidate) for candidate in search.candidates],
    }
    notes = list(search.notes)
    if (count := len(search.candidates)) > 1:
        notes.append(f"The validation score is the best of {count} models, so it is optimistic.")
    return Choice(winner, winner.description, partial(treat, winner.treatment, seed=seed), notes, summary)


def vote_on_regions(
    grids: Sequence[Grid],
    features: Features,
    targets: Indices,
    validation: Validation,
    regions: RegionSettings,
    jobs: int | None,
) -> Choice:
    """Nothing is chosen. The validation set only calibrates the vote."""

    def reduce(rows: Matrix, row_targets: Indices) -> tuple[Any, Matrix, Indices]:
        svd = EnergySVD(regions.energy)
        return svd, svd.fit_transform(rows), row_targets

    train, val = features("regions")
    svd, reduced, _ = reduce(train, targets)
    members, notes = tune(Problem(reduced, targets, svd.transform(val)), grids, validation, jobs)
    if notes:
        raise FibonetError(f"The region maps cannot be classified. Are the scans all alike? {some(notes)}")
    winner = Candidate.of(("regions",), "none", members, validation, "hard")
    return Choice(winner, f"{winner.classifier} on the SVD of {regions.count} regions", reduce)


def save_search(file: Path, search: Mapping[str, Any]) -> None:
    best_first = sorted(search["candidates"], key=lambda row: (-row["accuracy"], row["loss"]))
    lines = (
        (
            " + ".join(row["extractors"]),
            row["treatment"],
            row["classifier"],
            row["accuracy"],
            row["loss"],
            json.dumps(row["settings"]),
        )
        for row in best_first
    )
    write_table(file, _SEARCH_COLUMNS, lines)


def _row(candidate: Candidate) -> dict[str, Any]:
    names = ("treatment", "classifier", "settings", "accuracy", "loss")
    return {"extractors": list(candidate.extractors), "voters": len(candidate.members)} | {
        name: getattr(candidate, name) for name in names
    }
