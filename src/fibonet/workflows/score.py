"""`validate` and `test`: score a run on its own split, or on other data."""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from fibonet.data.cohort import Cohort
from fibonet.data.manifests.class_names import ClassMap
from fibonet.data.manifests.source import Source
from fibonet.data.record import DataRecord
from fibonet.data.splitting.splits import save_split
from fibonet.errors import FibonetError
from fibonet.evaluation.external import prepare_external
from fibonet.evaluation.results import Result, describe, save_result
from fibonet.evaluation.scoring import ScoredSet, score, spread
from fibonet.inference.exported import OnnxPredictor
from fibonet.inference.loading import load_predictor
from fibonet.inference.predictor import ScanPredictor, Training
from fibonet.inference.series import SeriesPredictor
from fibonet.runs.folder import RunFolder
from fibonet.storage import PathLike, require_outside


def validate(
    run: PathLike,
    root: PathLike | None = None,
    output: PathLike | None = None,
    class_map: ClassMap | None = None,
    patient_pattern: str | None = None,
    patient_folders: bool | None = None,
    accelerator: str = "auto",
) -> Result:
    """Score a run folder or checkpoint on its validation set, or on the data at `root`."""
    return _score("val", run, root, output, class_map, patient_pattern, patient_folders, accelerator)


def test(
    run: PathLike,
    root: PathLike | None = None,
    output: PathLike | None = None,
    class_map: ClassMap | None = None,
    patient_pattern: str | None = None,
    patient_folders: bool | None = None,
    accelerator: str = "auto",
) -> Result:
    """Score a run folder or checkpoint on its test set, or on the data at `root`."""
    return _score("test", run, root, output, class_map, patient_pattern, patient_folders, accelerator)


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it wherever it is imported.


def _score(
    part: str,
    run: PathLike,
    root: PathLike | None,
    output: PathLike | None,
    class_map: ClassMap | None,
    patient_pattern: str | None,
    patient_folders: bool | None,
    accelerator: str,
) -> Result:
    target = RunFolder(Path(output).expanduser()) if output else None
    if target:
        target.require_unused()
        require_outside(target.path, root)
    predictor = load_predictor(run, accelerator)
    if isinstance(predictor, OnnxPredictor):
        raise FibonetError(f"{run} does not know which scans it has learnt. Score the run that it came from.")
    if not isinstance(predictor, ScanPredictor):
        from fibonet.grading.scoring import score_cases

        folder = RunFolder(Path(run).expanduser())
        return score_cases(predictor, part, folder, root, target, class_map, patient_pattern, patient_folders)
    data, home = predictor.data, RunFolder.keeping(Path(run).expanduser())
    if target:
        require_outside(target.path, data.source.root)
    cohort = _read(data, root, patient_pattern, patient_folders)
    stored = home.read_metrics() if home else {}
    metrics = describe(data, notes=[]) | {
        key: stored[key]
        for key in ("preprocessing", "checkpoint", "flip_average", "training")
        if key in stored
    }

    own_split = _is_own_data(data, root, cohort)
    if not own_split:
        if data.source.version == 1:
            # Its own split keeps the slices with empty masks, but they are no fair test.
            cohort = cohort.relabelled(data.source.with_true_labels(cohort.manifest))
        own_data = _own_data(data)
        cohort, rows, metrics["split"] = prepare_external(part, data, cohort, class_map or {}, own_data)
        metrics["notes"] = cohort.manifest.notes
        scored_set = predictor.scored_set(cohort, rows, _training(data, "test", own_data))
    elif class_map:
        raise FibonetError("data.class_map is for other data. Leave it out, or give another --data.root.")
    elif isinstance(predictor, SeriesPredictor) and home:
        scored_sets = {
            place: _own_scored_set(part, member, cohort) for place, member in predictor.members.items()
        }
        scored_set, metrics["split"] = ScoredSet.pooled(scored_sets), stored["split"]
        metrics["series"] = {"runs": stored["series"]["runs"], part: spread(map(score, scored_sets.values()))}
    else:
        scored_set = _own_scored_set(part, predictor, cohort)
    metrics[part] = score(scored_set)
    metrics["notes"] = metrics["notes"] + _limits(predictor, own_split)

    if target:
        scored = set(scored_set.rows)
        parts = [part if row in scored else "excluded" for row in range(len(cohort.groups))]
        save_split(target.split, cohort.manifest, cohort.groups, parts)
        return save_result(target, metrics, scored_set)
    if own_split and part == "test" and home and "test" not in stored:
        return save_result(home, _with_test_scores(stored, metrics), scored_set)
    return Result(metrics, scored_set.predictions, None)


def _limits(predictor: ScanPredictor, own_split: bool) -> list[str]:
    notes = []
    if not predictor.is_calibrated:
        notes.append("The probabilities are not calibrated: the run is unfinished, or from fibonet 0.1.")
    if own_split and predictor.data.split_has_earlier_groups:
        notes.append("The split was drawn by an earlier grouping rule, which kept fewer relatives together.")
    return notes


def _read(data: DataRecord, root: PathLike | None, pattern: str | None, folders: bool | None) -> Cohort:
    source = replace(data.source, root=os.fspath(root) if root else data.source.root)
    if pattern or folders is not None:
        source = replace(source, patient_pattern=pattern, patient_folders=folders)
    elif source.patient_pattern and root:
        return _with_inherited_pattern(data, source, root)
    return Cohort(source.load(), data.preprocessing)


def _with_inherited_pattern(data: DataRecord, source: Source, root: PathLike) -> Cohort:
    """Other data need not follow the run's pattern, and its own patient ids come first."""
    patterned = None
    with suppress(FibonetError):
        patterned = source.load()
    if patterned and _is_own_data(data, root, cohort := Cohort(patterned, data.preprocessing)):
        return cohort
    manifest = replace(source, patient_pattern=None).load()
    if patterned and not any(scan.patient for scan in manifest.scans):
        note = f"Patients were read with the run's pattern, {source.patient_pattern}."
        manifest = replace(patterned, notes=[*patterned.notes, note])
    return Cohort(manifest, data.preprocessing)


def _is_own_data(data: DataRecord, root: PathLike | None, cohort: Cohort) -> bool:
    """At the run's own place, or moved whole. A set that only shares files with it is other data."""
    if not root:
        return True
    known = set(chain(*data.keys.values()))
    if data.source.root and Path(root).expanduser().resolve() == Path(data.source.root).resolve():
        return not known.isdisjoint(cohort.keys)
    return known.issubset(cohort.keys) and len(cohort.keys) <= sum(data.split["images"].values())


def _own_scored_set(part: str, predictor: ScanPredictor, cohort: Cohort) -> ScoredSet:
    return predictor.scored_set(
        cohort, predictor.data.rows(part, cohort), _training(predictor.data, part, cohort)
    )


def _own_data(data: DataRecord) -> Cohort | None:
    """If it is still in its place, and readable. Nothing is fetched."""
    with suppress(FibonetError, OSError):
        if data.source.is_at_hand:
            cohort = Cohort(data.source.load(), data.preprocessing)
            return cohort if cohort.keys else None
    return None


def _training(data: DataRecord, part: str, cohort: Cohort | None) -> Training:
    """The images that the model has learnt, for the baselines, if `cohort` has them all."""
    with suppress(FibonetError):
        return (cohort, data.learnt_rows(part, cohort)) if cohort else None
    return None


def _with_test_scores(stored: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
    """A run trained with `score_test: false` gets its test scores now. No score in it is replaced."""
    series = {"series": stored["series"] | metrics["series"]} if "series" in stored else {}
    return stored | {"test": metrics["test"]} | series
