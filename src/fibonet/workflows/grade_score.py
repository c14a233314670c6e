"""Cases as trials, and `test` on a run of `grade`."""

from collections.abc import Iterable
from pathlib import Path

from fibonet.data import split_file
from fibonet.errors import FibonetError, some
from fibonet.evaluation.scoring import Item, Trial, score
from fibonet.features.brats_labels import CONVENTIONS
from fibonet.features.cases import Cases, load_cases
from fibonet.inference.grading import GradePredictor
from fibonet.inference.predictor import Predictor
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.predictions import Predictions, Probabilities
from fibonet.storage import PathLike
from fibonet.tables import write_table
from fibonet.workflows.results import Result, save_result


def case_trial(cases: Cases, rows: Iterable[int], classes: list[str], probabilities: Probabilities) -> Trial:
    items = [Item(int(row), cases.groups[row], cases.digests[row]) for row in rows]
    names, grades = ([column[item.row] for item in items] for column in (cases.names, cases.grades))
    return Trial(items, Predictions(names, grades, classes, probabilities), {})


def reading_notes(cases: Cases) -> list[str]:
    notes = []
    if cases.convention:
        notes.append(f"Labels were read as {CONVENTIONS[cases.convention].description}.")
    if ungraded := [name for name, grade in zip(cases.names, cases.grades, strict=True) if not grade]:
        notes.append(f"Left out {len(ungraded)} cases without a grade: {some(ungraded, 3)}.")
    return notes


def save_case_split(run: RunFolder, cases: Cases) -> None:
    """Every case is tested in some fold."""
    write_table(
        run.split,
        split_file.COLUMNS,
        zip(cases.names, cases.grades, cases.groups, ["test"] * len(cases.names), strict=True),
    )


def score_cases(
    predictor: Predictor, part: str, run: RunFolder, root: PathLike | None, target: RunFolder | None
) -> Result:
    """The grader has learnt all its own cases, so only their out-of-fold scores can stand for them."""
    assert isinstance(predictor, GradePredictor)
    if not root:
        if part == "val" or target or not run.finished:
            raise FibonetError(
                f"{run.path} has only out-of-fold test scores. Give other cases as --data.root."
            )
        return Result(run.read_metrics(), Predictions.load(run.predictions), run.path)
    given = load_cases(Path(root).expanduser())
    seen = predictor.has_seen(given)
    rows = [row for row, own in enumerate(given.grades) if own in predictor.classes and not seen[row]]
    if not rows:
        raise FibonetError(f"{root} has no new case that is graded {' or '.join(predictor.classes)}.")
    cases = given.only(rows)
    trial = case_trial(cases, range(len(rows)), predictor.classes, predictor.predict_cases(cases))
    caveat = (
        f"Left out {len(given.names) - len(rows)} cases that the run has seen, or of none of its grades. "
        "Cases are known by their features and by their patients' names."
    )
    metrics = versions() | {
        "classes": predictor.classes,
        "split": {"kind": "other", "description": "other cases", "caveats": [caveat]},
        "notes": [],
        part: score(trial) | {"unit": "cases"},
    }
    if not target:
        return Result(metrics, trial.predictions, None)
    save_case_split(target, cases)
    return save_result(target, metrics, trial)
