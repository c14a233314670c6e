"""`grade`: a grader beside its rivals under repeated folds, and then fitted on all the cases."""

import logging
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fibonet.config.grade import GradeConfig, GradeData
from fibonet.config.parser import config_flags
from fibonet.data.grouping.fingerprints import identity
from fibonet.data.manifests.class_names import positive_class
from fibonet.data.manifests.summary import describe_sites
from fibonet.data.splitting.sites import POOLED_SITES, SiteFolds, describe_site_folds
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.errors import FibonetError, some
from fibonet.evaluation import figures
from fibonet.evaluation.results import Result, save_result
from fibonet.evaluation.scoring import ScoredSet
from fibonet.evaluation.wording import RATES
from fibonet.grading.cases import Cases, load_cases
from fibonet.grading.contest import LARGEST, Fold, contest, draw_folds, draw_site_folds, rank_classifiers
from fibonet.grading.predictor import GradePredictor
from fibonet.grading.rivals import rivals
from fibonet.grading.scoring import case_scored_set, case_scores, reading_notes, save_case_split
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.predictions import RepeatAndFold
from fibonet.storage import PathLike, require_outside
from fibonet.tables import one_line, write_table

log = logging.getLogger(__name__)

MAX_CASES = 50_000
_FEW_CASES = 10


def grade(config: PathLike | None = None, **overrides: Any) -> Result:
    """Keywords mirror the config: `grade(data={"root": "BraTS"}, output="runs/grades")`."""
    return run_grade(GradeConfig(config_flags(config), overrides))


def run_grade(config: GradeConfig) -> Result:
    run = RunFolder.at(config.values.output)
    with run.claimed():
        return _grade(config, run)


def _grade(config: GradeConfig, run: RunFolder) -> Result:
    started, data = time.perf_counter(), config.data
    run.require_unused()
    require_outside(run.path, data.root)
    grades_file = Path(data.grades) if data.grades else None
    given = load_cases(Path(str(data.root)), data.labels, grades_file).with_sites(data.site_pattern)
    cases, notes = _graded(given, config)
    folds, split = _draw(cases, data)
    classes, targets = np.unique(cases.grades, return_inverse=True)
    log.info(
        "Cases: %s; %s",
        some(f"{n} {name}" for name, n in Counter(cases.grades).items()),
        split["description"],
    )
    if any(cases.sites):
        log.info("%s", one_line(describe_sites(cases.sites, "cases")))

    rival_seed = config.values.seed_everything if config.values.rivals else None
    answers = contest(config.graders, cases.features, targets, folds, rival_seed)
    scored_set = ScoredSet.pooled(
        {
            place: case_scored_set(cases, fold.test, classes.tolist(), answers[config.grader][place])
            for place, fold in folds.items()
        }
    )
    predictions = {
        name: replace(scored_set.predictions, probabilities=np.concatenate(list(by_fold.values())))
        for name, by_fold in answers.items()
    }
    if config.values.rivals and (failed := [name for name in rivals(1, 1, 0) if name not in answers]):
        notes.append(f"Left out, as they cannot be fitted to every fold: {some(failed, 21)}.")
    scored_set = replace(scored_set, baselines={"largest_class": predictions[LARGEST].predicted})
    positive = positive_class(classes.tolist())
    ranking = rank_classifiers(predictions, scored_set.groups, config.grader, positive)
    predictor = GradePredictor.fitted(config.graders[config.grader], cases, data.site_pattern)

    run.write_config(config.to_yaml())
    save_case_split(run, cases, scored_set.rows, (row for fold in folds.values() for row in fold.train))
    predictor.save(run.model)
    write_table(run.ranking, list(ranking[0]), (list(row.values()) for row in ranking))
    with figures.house_style():
        by_rate = {label: {row["classifier"]: row[key] for row in ranking} for key, label in RATES.items()}
        figures.save_figure(figures.ranked_scores(by_rate, config.grader), run.figures / "ranking")
    metrics = versions() | {
        "classes": predictor.classes,
        "split": split,
        "notes": notes,
        "test": case_scores(scored_set),
        "grading": {"positive": positive, "labels": cases.convention, "ranking": ranking},
        "training": {
            "model": f"{config.grader}; on all cases it takes {_choices(predictor.model)}",
            "parameters": None,
            "device": "cpu",
            "seconds": round(time.perf_counter() - started, 1),
        },
    }
    return save_result(run, metrics, scored_set)


def _choices(model: Any) -> str:
    if isinstance(model, ELAPMC):
        return f"the {model.f_} mean with exponent {model.exponent_:g}"
    return f"a knee of {model.knee_:g} and a penalty of {model.penalty_:g}"


def _graded(cases: Cases, config: GradeConfig) -> tuple[Cases, list[str]]:
    rows = [row for row, name in enumerate(cases.grades) if name]
    grades = set(cases.grades) - {""}
    if len(grades) < 2:
        found = f"only the grade {min(grades)}" if grades else "no grades"
        raise FibonetError(
            f"{config.data.root} has {found}. Give HGG/ and "
            "LGG/ folders, BraTS's name_mapping.csv, a `grade` column, or a table as --data.grades."
        )
    if len(rows) > MAX_CASES:
        raise FibonetError(f"{config.data.root} has over {MAX_CASES:,} cases, the limit. Give a part of it.")
    return cases.only(rows), reading_notes(cases)


def _draw(cases: Cases, data: GradeData) -> tuple[dict[RepeatAndFold, Fold], dict[str, Any]]:
    """The folds, and the entry `split` of `metrics.json`."""
    if data.split == "sites":
        sites = SiteFolds(Path(str(data.root)), cases.grades, cases.groups, cases.sites)
        folds, design = draw_site_folds(sites), describe_site_folds(sites.held_out)
        caveats = [POOLED_SITES, *sites.notes] if len(folds) > 1 else sites.notes
        if unknown := [name for name, site in zip(cases.names, cases.sites, strict=True) if not site]:
            caveats.append(
                f"No fold uses the {len(unknown)} cases whose site is not known: {some(unknown, 3)}."
            )
    else:
        folds = draw_folds(cases.grades, cases.groups, data.folds, data.repeats, data.split_seed)
        design, caveats = f"{data.repeats} × {data.folds} stratified folds", []
    rarest, count = Counter(cases.grades).most_common()[-1]
    if count < _FEW_CASES:
        caveats.append(f"With only {count} {rarest} cases, the ranking is mostly chance.")
    tested = (f"{place}:{cases.digests[row]}" for place, fold in folds.items() for row in fold.test)
    return folds, {
        "kind": data.split,
        "description": f"{design}, each patient kept together",
        "identity": identity(tested),
        "caveats": caveats,
    }
