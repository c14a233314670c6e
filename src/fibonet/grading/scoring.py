"""Cases as scored sets, and `test` on a run of `grade`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibonet.data.manifests.class_names import ClassMap, match_classes
from fibonet.data.splitting import splits
from fibonet.errors import FibonetError, some
from fibonet.evaluation.results import Result, save_result
from fibonet.evaluation.scoring import Item, ScoredSet, score
from fibonet.grading.cases import Cases, load_cases
from fibonet.grading.conventions import CONVENTIONS
from fibonet.grading.folders import grade_named
from fibonet.inference.predictor import ScoreRequest
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.predictions import Predictions, Probabilities
from fibonet.tables import write_table

if TYPE_CHECKING:
    from fibonet.grading.predictor import GradePredictor


def case_scored_set(
    cases: Cases, rows: Iterable[int], classes: list[str], probabilities: Probabilities
) -> ScoredSet:
    items = [
        Item(int(row), cases.groups[row], cases.digests[row], cases.patients[row], site=cases.sites[row])
        for row in rows
    ]
    names, grades = ([column[item.row] for item in items] for column in (cases.names, cases.grades))
    return ScoredSet(items, Predictions(names, grades, classes, probabilities), {})


def case_scores(scored_set: ScoredSet) -> dict[str, Any]:
    """Scores by patient would only repeat those by case, unless a patient has several."""
    scores: dict[str, Any] = score(scored_set) | {"unit": "cases"}
    if not (patients := scores.get("patients")) or patients["count"] == scores["images"]:
        scores.pop("patients", None)
    else:
        patients["pooling"] = patients["pooling"].replace("slices", "cases")
    return scores


def reading_notes(cases: Cases) -> list[str]:
    notes = []
    if cases.convention:
        notes.append(f"Labels were read as {CONVENTIONS[cases.convention].description}.")
    if ungraded := [name for name, grade in zip(cases.names, cases.grades, strict=True) if not grade]:
        notes.append(f"Left out {len(ungraded)} cases without a grade: {some(ungraded, 3)}.")
    return notes


def save_case_split(run: RunFolder, cases: Cases, tested: Iterable[int], trained: Iterable[int] = ()) -> None:
    """A case's part is the most held-out one that it has in any fold."""
    part_of = dict.fromkeys(trained, "train") | dict.fromkeys(tested, "test")
    parts = [part_of.get(row, "excluded") for row in range(len(cases.names))]
    write_table(run.split, splits.COLUMNS, zip(cases.names, cases.grades, cases.groups, parts, strict=True))


def score_cases(predictor: GradePredictor, request: ScoreRequest) -> Result:
    """The grader has learnt all its own cases, so only their out-of-fold scores can stand for them."""
    part, run, output = request.part, RunFolder(request.run), request.output
    if request.names_patients:
        raise FibonetError(
            f"data.patient_pattern and data.patient_folders are for scans, and {run.path} grades cases. "
            "Leave them out, and name the patients in a `patient` column of the feature table."
        )
    if request.names_labels:
        raise FibonetError(
            f"data.table and data.label_column are for scans, and {run.path} grades cases. "
            "Leave them out, and give a feature table with a `grade` column as --data.root."
        )
    if not request.root:
        if request.class_map:
            raise FibonetError("data.class_map is for other data. Leave it out, or give --data.root.")
        if part == "val" or output or request.site_pattern or not run.finished:
            raise FibonetError(
                f"{run.path} has only out-of-fold test scores. Give other cases as --data.root."
            )
        return Result(run.read_metrics(), Predictions.load(run.predictions), run.path)
    cases, split, notes = _new_cases(predictor, Path(request.root).expanduser(), request.class_map or {})
    cases = cases.with_sites(request.site_pattern)
    if not any(cases.sites):
        # Other cases need not follow the run's pattern.
        with suppress(FibonetError):
            cases = cases.with_sites(predictor.site_pattern)
    scored_set = case_scored_set(
        cases, range(len(cases.names)), predictor.classes, predictor.predict_cases(cases)
    )
    metrics = versions() | {
        "classes": predictor.classes,
        "split": split,
        "notes": notes,
        part: case_scores(scored_set),
    }
    if run.finished:
        metrics["facts"] = run.read_metrics().get("facts", {})
    if not output:
        return Result(metrics, scored_set.predictions, None)
    save_case_split(output, cases, scored_set.rows)
    return save_result(output, metrics, scored_set)


def _new_cases(
    predictor: GradePredictor, root: Path, class_map: ClassMap
) -> tuple[Cases, dict[str, Any], list[str]]:
    """The cases to score, in the run's grades, and the entries `split` and `notes` of `metrics.json`."""
    given = load_cases(root)
    graded = [row for row, grade in enumerate(given.grades) if grade]
    if not graded:
        raise FibonetError(
            f"{root} has no grades. Give HGG/ and LGG/ folders, or a table from `descriptors --grades`."
        )
    names = match_classes(filter(None, given.grades), predictor.classes, _as_grades(class_map), root)
    mapped = [row for row in graded if names[given.grades[row]]]
    if not mapped:
        raise FibonetError(f"data.class_map leaves out every grade of {root}. Keep one at least.")
    # Of all the cases, since one that is left out may be what links another to a seen patient.
    seen = predictor.has_seen(given)
    unseen = [row for row in mapped if not seen[row]]
    if not unseen:
        raise FibonetError(f"{root} has no new case: the run has seen them all. Give other cases.")

    left_out = {"seen": len(mapped) - len(unseen), "unmapped": len(graded) - len(mapped)}
    notes = reading_notes(given)
    if changed := [f"{old} as {new}" for old, new in names.items() if new and new != old]:
        notes.append(f"Scored {some(changed, 10)}.")
    if left_out["unmapped"]:
        notes.append(f"Left out {left_out['unmapped']} cases of {some(g for g in names if not names[g])}.")
    split = {
        "kind": "other",
        "description": "other cases",
        "left_out": left_out,
        "class_map": names,
        "caveats": [
            f"Left out {left_out['seen']} cases that the run has seen, known by their features, names or "
            "patients. A case that was both renamed and segmented anew cannot be recognised."
        ],
    }
    relabelled = replace(given, grades=[names.get(grade) or "" for grade in given.grades])
    return relabelled.only(unseen), split, notes


def _as_grades(class_map: ClassMap) -> ClassMap:
    """A table's `high` has been read as HGG, so the map's must be too."""
    return {
        grade_named(str(theirs)) or theirs: ours and (grade_named(str(ours)) or ours)
        for theirs, ours in class_map.items()
    }
