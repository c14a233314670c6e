"""Scoring a model of scans, on its own split or on other data."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fibonet.data.cohort import Cohort
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.sites import with_sites
from fibonet.data.manifests.source import Source
from fibonet.data.record import DataRecord
from fibonet.data.splitting.splits import EVERY_SCAN, save_split
from fibonet.errors import FibonetError
from fibonet.evaluation.external import prepare_external
from fibonet.evaluation.results import Result, describe, save_result
from fibonet.evaluation.scoring import score
from fibonet.inference.predictor import ScoreRequest
from fibonet.runs.folder import RunFolder
from fibonet.storage import require_outside

if TYPE_CHECKING:
    from fibonet.inference.scans import ScanPredictor

Training = tuple[Cohort, list[int]] | None


def score_scans(predictor: ScanPredictor, request: ScoreRequest) -> Result:
    data, part, output = predictor.data, request.part, request.output
    if output:
        require_outside(output.path, data.source.root)
    cohort = _read(data, request)
    run = RunFolder.keeping(request.run)
    stored = run.read_metrics() if run else {}
    metrics = describe(data, notes=[]) | {"facts": stored.get("facts", {})}
    for key in ("preprocessing", "checkpoint", "flip_average", "training"):
        if key in stored:
            metrics[key] = stored[key]

    own_split = data.is_of(request.root, cohort)
    if not own_split:
        if data.source.version == 1:
            # Its own split keeps the slices with empty masks, but they are no fair test.
            cohort = cohort.relabelled(data.source.with_true_labels(cohort.manifest))
        own_data = _own_data(data)
        class_map = request.class_map or {}
        cohort, rows, metrics["split"] = prepare_external(part, data, cohort, class_map, own_data)
        metrics["notes"] = cohort.manifest.notes
        scored_set = predictor.scored_set(cohort, rows, training_rows(data, "test", own_data))
    elif data.split["kind"] == EVERY_SCAN:
        raise FibonetError(f"{request.run} has learnt all of its scans. Give other data as --data.root.")
    elif request.class_map:
        raise FibonetError("data.class_map is for other data. Leave it out, or give another --data.root.")
    else:
        scored_set, entries = predictor.held_out(part, cohort)
        metrics |= entries
    metrics[part] = score(scored_set)
    metrics["notes"] = metrics["notes"] + _limits(predictor, own_split)

    if output:
        scored = set(scored_set.rows)
        parts = [part if row in scored else "excluded" for row in range(len(cohort.groups))]
        save_split(output.split, cohort.manifest, cohort.groups, parts)
        return save_result(output, metrics, scored_set, manifest=cohort.manifest)
    if own_split and part == "test" and run and "test" not in stored:
        return save_result(run, _with_test_scores(stored, metrics), scored_set, manifest=cohort.manifest)
    return Result(metrics, scored_set.predictions, None)


def _limits(predictor: ScanPredictor, own_split: bool) -> list[str]:
    notes = []
    if not predictor.is_calibrated:
        notes.append(
            "The probabilities are not calibrated: the run is unfinished, had no validation set, or is from "
            "fibonet 0.1."
        )
    if own_split and predictor.data.split_has_earlier_groups:
        notes.append("The split was drawn by an earlier grouping rule, which kept fewer relatives together.")
    return notes


def _read(data: DataRecord, request: ScoreRequest) -> Cohort:
    root = request.root
    source = data.source.moved_to(os.fspath(root)) if root else data.source
    if request.names_patients:
        source = replace(
            source, patient_pattern=request.patient_pattern, patient_folders=request.patient_folders
        )
    if request.table:
        source = replace(source, table=os.fspath(request.table))
    if request.label_column:
        source = replace(source, label_column=request.label_column)
    if request.site_pattern:
        source = replace(source, site_pattern=request.site_pattern)
    if not root:
        return Cohort(source.load(), data.preprocessing)
    has_own_ways = source.version == 1 or any(
        (source.table, source.label_column, source.patient_pattern, source.site_pattern)
    )
    with suppress(FibonetError):
        if has_own_ways and data.is_of(root, cohort := Cohort(source.load(), data.preprocessing)):
            return cohort
    manifest = _other_data(replace(source, site_pattern=request.site_pattern), request)
    # Other data need not follow the run's pattern, and its own sites come first.
    if not any(scan.site for scan in manifest.scans):
        with suppress(FibonetError):
            manifest = with_sites(manifest, source.site_pattern)
    return Cohort(manifest, data.preprocessing)


def _other_data(source: Source, request: ScoreRequest) -> Manifest:
    """The run's table is about its own scans. Its column serves if the new data has one of that name."""
    if not request.table:
        source = replace(source, table=None)
    if source.label_column and not request.label_column:
        with suppress(FibonetError):
            return _with_patients(source, request)
        source = replace(source, label_column=None)
    return _with_patients(source, request)


def _with_patients(source: Source, request: ScoreRequest) -> Manifest:
    """Other data need not follow the run's pattern, and its own patient ids come first."""
    if request.names_patients or not source.patient_pattern:
        return source.load_as_new()
    manifest = replace(source, patient_pattern=None).load_as_new()
    with suppress(FibonetError):
        if not any(scan.patient for scan in manifest.scans):
            patterned = source.load_as_new()
            note = f"Patients were read with the run's pattern, {source.patient_pattern}."
            return replace(patterned, notes=[*patterned.notes, note])
    return manifest


def _own_data(data: DataRecord) -> Cohort | None:
    """If it is still in its place, and readable. Nothing is fetched."""
    with suppress(FibonetError, OSError):
        if data.source.is_at_hand:
            cohort = Cohort(data.source.load(), data.preprocessing)
            return cohort if cohort.keys else None
    return None


def training_rows(data: DataRecord, part: str, cohort: Cohort | None) -> Training:
    """The images that the model has learnt, for the baselines, if `cohort` has them all."""
    with suppress(FibonetError):
        return (cohort, data.learnt_rows(part, cohort)) if cohort else None
    return None


def _with_test_scores(stored: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
    """A run trained with `score_test: false` gets its test scores now. No score in it is replaced."""
    series = {"series": stored["series"] | metrics["series"]} if "series" in stored else {}
    return stored | {"test": metrics["test"]} | series
