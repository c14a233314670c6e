"""The model step of `ensemble`: a search over deep features, or the fixed vote on region maps."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fibonet.config.ensemble import EnsembleConfig
from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.grids import Grid
from fibonet.ensembles.search import Search
from fibonet.ensembles.shared_work import Problem
from fibonet.ensembles.svd import EnergySVD
from fibonet.ensembles.treatments import treat
from fibonet.ensembles.tuning import Candidate, Validation, tune
from fibonet.errors import FibonetError, some
from fibonet.tables import write_table

Features = Callable[[str], tuple[Matrix, Matrix]]

_REGION_VOTERS: dict[str, Any] = {"svm_linear": None, "gaussian_nb": None, "knn": {"n_neighbors": 3}}


@dataclass(frozen=True)
class Choice:
    """`treat` fits the winner's treatment, as `treatments.treat` does. `search` is for `metrics.json`."""

    winner: Candidate
    description: str
    treat: Callable[[Matrix, Indices], tuple[Any, Matrix, Indices]]
    notes: list[str] = field(default_factory=list)
    search: dict[str, Any] | None = None


def grids_of(config: EnsembleConfig) -> list[Grid]:
    named = _REGION_VOTERS if config.values.method == "sso_svd" else config.classifiers
    return [
        Grid(name, axes, config.search.budget, config.values.seed_everything) for name, axes in named.items()
    ]


def search_deep_features(
    config: EnsembleConfig,
    grids: Sequence[Grid],
    features: Features,
    families: Mapping[str, str],
    targets: Indices,
    validation: Validation,
) -> Choice:
    seed = config.values.seed_everything
    search = Search(features, families, targets, validation, grids, config.search, seed)
    winner = search.run()
    summary = {
        "winner": _row(winner),
        "top": search.top,
        "inference_ms": search.inference_times(winner),
        "candidates": [_row(own) for own in search.candidates],
    }
    optimism = f"The validation score is the best of {len(search.candidates)} models, so it is optimistic."
    notes = search.notes + [optimism] * (len(search.candidates) > 1)
    return Choice(winner, winner.description, partial(treat, winner.treatment, seed=seed), notes, summary)


def vote_on_regions(
    config: EnsembleConfig,
    grids: Sequence[Grid],
    features: Features,
    targets: Indices,
    validation: Validation,
) -> Choice:
    """Nothing is chosen. The validation set only calibrates the vote."""

    def reduce(rows: Matrix, own_targets: Indices) -> tuple[Any, Matrix, Indices]:
        svd = EnergySVD(config.regions.energy)
        return svd, svd.fit_transform(rows), own_targets

    train, val = features("regions")
    svd, reduced, _ = reduce(train, targets)
    members, notes = tune(
        Problem(reduced, targets, svd.transform(val)), grids, validation, config.search.jobs
    )
    if notes:
        raise FibonetError(f"The region maps cannot be classified. Are the scans all alike? {some(notes)}")
    winner = Candidate.of(("regions",), "none", members, validation, "hard")
    return Choice(winner, f"{winner.classifier} on the SVD of {config.regions.count} regions", reduce)


def save_search(file: Path, search: Mapping[str, Any]) -> None:
    write_table(
        file,
        ("extractors", "treatment", "classifier", "val_accuracy", "val_loss", "settings"),
        (
            (
                " + ".join(own["extractors"]),
                own["treatment"],
                own["classifier"],
                own["accuracy"],
                own["loss"],
                json.dumps(own["settings"]),
            )
            for own in sorted(search["candidates"], key=lambda own: (-own["accuracy"], own["loss"]))
        ),
    )


def _row(candidate: Candidate) -> dict[str, Any]:
    names = ("treatment", "classifier", "settings", "accuracy", "loss")
    return {"extractors": list(candidate.extractors), "voters": len(candidate.members)} | {
        name: getattr(candidate, name) for name in names
    }
