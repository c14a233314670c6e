"""The kinds of run. A row gives a kind its command, its function in `fibonet`, and its predictor.

Code is named as `module:name` and imported on first use: torch and Lightning take seconds to load, and
`--help` needs neither.
"""

import pkgutil
import random
from typing import Any, NamedTuple


class RunKind(NamedTuple):
    """A command that trains a model and writes a run folder.

    Attributes:
        function: Becomes `fibonet.<command>`.
        config: A class that parses the command's arguments.
        run: Takes that config, and returns a `Result`.
        stored_as: The `kind` in its `model/model.json`. A network has checkpoints instead.
        predictor: The `Predictor` whose `load` opens that folder.
        runs_networks: Whether the command should tune the memory allocator for them.
    """

    command: str
    help: str
    function: str
    config: str
    run: str
    stored_as: str | None = None
    predictor: str | None = None
    runs_networks: bool = False


KINDS = [
    RunKind(
        command="fit",
        help="train a network, then score it",
        function="fibonet.workflows.fit:fit",
        config="fibonet.config.fit:FitConfig",
        run="fibonet.workflows.fit:run_fit",
        runs_networks=True,
    ),
    RunKind(
        command="ensemble",
        help="hand deep features, or region maps, to classical classifiers",
        function="fibonet.workflows.ensemble:ensemble",
        config="fibonet.config.ensemble:EnsembleConfig",
        run="fibonet.workflows.ensemble:run_ensemble",
        stored_as="ensemble",
        predictor="fibonet.ensembles.predictor:EnsemblePredictor",
        runs_networks=True,
    ),
    RunKind(
        command="grade",
        help="train a glioma grader, and compare it with 22 other classifiers",
        function="fibonet.workflows.grade:grade",
        config="fibonet.config.grade:GradeConfig",
        run="fibonet.workflows.grade:run_grade",
        stored_as="grading",
        predictor="fibonet.grading.predictor:GradePredictor",
    ),
]


def kind_of(command: str) -> RunKind | None:
    return next((kind for kind in KINDS if kind.command == command), None)


def resolve(name: str) -> Any:
    """Imports `module:name`. Some libraries draw random numbers on import, which would undo a user's seed."""
    state = random.getstate()
    try:
        return pkgutil.resolve_name(name)
    finally:
        random.setstate(state)
