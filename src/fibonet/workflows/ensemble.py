"""`ensemble`: features handed to scikit-learn classifiers, on the splits and run folder of `fit`."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fibonet.config.ensemble import EnsembleConfig
from fibonet.config.parser import config_flags
from fibonet.data.cohort import Cohort
from fibonet.data.context import context_of
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.source import Source
from fibonet.data.record import DataRecord
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import COLUMNS, PARTS, Split, learnt_parts, save_split
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.choice import Choice, grids_for, save_search, search_deep_features, vote_on_regions
from fibonet.ensembles.extractors import (
    Extractors,
    draw_regions,
    network_extractors,
    region_extractors,
)
from fibonet.ensembles.predictor import EnsemblePredictor
from fibonet.ensembles.tuning import Validation
from fibonet.ensembles.voting import FittedVote
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import calibrated
from fibonet.evaluation.results import Result, announce, describe, save_result
from fibonet.evaluation.scoring import score
from fibonet.features.extractor import extract, oriented_scans, with_copies
from fibonet.inference.checkpoint import grouping_version, preprocessing_version
from fibonet.models.hardware import has_native_bf16, pick_device
from fibonet.readers.base import GREY
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import RepeatAndFold
from fibonet.storage import PathLike, require_outside
from fibonet.tables import read_table
from fibonet.training.series import run_series


def ensemble(config: PathLike | None = None, **overrides: Any) -> Result:
    """Keywords mirror the config: `ensemble("configs/ensemble/quick.yaml", data={"root": "scans"})`."""
    return run_ensemble(EnsembleConfig(config_flags(config), overrides))


def run_ensemble(config: EnsembleConfig) -> Result:
    settings, data = config.values, config.data()
    run = RunFolder.at(settings.output)
    require_outside(run.path, settings.data.root)
    with run.claimed():
        return _run(config, data, run)


def _run(config: EnsembleConfig, data: ScanDataModule, run: RunFolder) -> Result:
    settings = config.values
    if not data.plan.is_series:
        run.require_unused()
    # The quick checks come first: the data, the classifiers, and then the weights.
    _ = data.manifest
    grids = grids_for(settings.method, config.classifiers, config.search.budget, settings.seed_everything)
    data.adopt_version(preprocessing_version(run), grouping_version(run))
    size, crop, sequences = settings.data.image_size, settings.data.crop, data.preprocessing.sequences
    is_deep = settings.method == "deep_features"
    device = pick_device(settings.accelerator if is_deep else "cpu")
    bf16 = is_deep and (has_native_bf16(device) if settings.bf16 is None else settings.bf16)
    if is_deep:
        extractors = network_extractors(
            config.extractors, size, crop, sequences, config.search.families, device, bf16
        )
    else:
        extractors = region_extractors(config.regions, size, crop, sequences)
    # All read the scans alike, and an earlier run among them knows its own only as it read them.
    versions = [extractor.preprocessing.version for extractor in extractors.by_name.values()]
    data.adopt_version(min(data.version, *versions), data.grouping)
    if data.preprocessing.sequences != sequences:
        raise FibonetError(
            "An extractor is a run of fibonet 0.3 or before, which finds no sequences in these scans. Give "
            f"--data.sequences {','.join(sequences)} to keep them for the other extractors, or {GREY}."
        )
    for extractor in extractors.by_name.values():
        extractor.preprocessing = replace(extractor.preprocessing, version=data.preprocessing.version)
    if data.source.version == 1:
        if not run.members:
            _require_same_layout(data.source, data.manifest)
        # Version 1 is for reading the pixels. Slices with empty masks are still no examples of a tumour.
        corrected = data.cohort.relabelled(data.source.with_true_labels(data.manifest))
        # A series that began with them keeps its splits.
        if not _has_used_excluded_slices(run, corrected):
            data.cohort = corrected
    plan = replace(data.plan, seen=extractors.seen) if "train" in extractors.seen else data.plan

    def run_one(config: EnsembleConfig, plan: SplitPlan, folder: RunFolder) -> Result:
        data.split = plan.draw(data.cohort)
        experiment = _Experiment(config, data, data.split, extractors, device, bf16)
        folder.write_config(config.to_yaml())
        if not is_deep:
            draw_regions(
                {folder, run}, data.cohort, experiment.split.rows("train"), extractors.by_name["regions"]
            )
        return experiment.run([grid.seeded(config.values.seed_everything) for grid in grids], folder)

    def run_member(place: RepeatAndFold, plan: SplitPlan, member: RunFolder) -> None:
        run_one(config.for_member(place, plan), plan, member)

    if plan.is_series:
        return run_series(
            run, config.to_yaml(), data.cohort, plan, run_member, EnsembleConfig.restate, str(device)
        )
    return run_one(config, plan, run)


def _require_same_layout(source: Source, as_of_old: Manifest) -> None:
    """An earlier run among the extractors brings its rules for layouts, which misread some downloads."""
    if {(s.path, s.label) for s in as_of_old.scans} != {
        (s.path, s.label) for s in source.load_as_new().scans
    }:
        raise FibonetError(
            f"An extractor is a run of fibonet 0.3 or before, which finds other scans or classes in "
            f"{as_of_old.folder} than today's rules. Train it again, or list the scans in a manifest."
        )


def _has_used_excluded_slices(series: RunFolder, cohort: Cohort) -> bool:
    """Whether an earlier release began the series with slices that `cohort` leaves out."""
    excluded = {scan.path for scan in cohort.manifest.scans if scan.split == "excluded"}
    for member in series.members.values():
        table = read_table(member.split, dict.fromkeys(COLUMNS, ()), required=("path", "split"))
        if any(row["path"] in excluded and row["split"] in PARTS for row in table.rows.values()):
            return True
    return False


@dataclass(frozen=True)
class _Experiment:
    config: EnsembleConfig
    data: ScanDataModule
    split: Split
    extractors: Extractors
    device: torch.device
    bf16: bool

    def run(self, grids: Sequence[Any], run: RunFolder) -> Result:
        started = time.perf_counter()
        settings, cohort, split = self.config.values, self.data.cohort, self.split
        record = DataRecord.of(self.data.source, cohort, split)
        notes = [*self.data.notes, *self.extractors.notes]
        announce(record, cohort.manifest, notes)
        save_split(run.split, cohort.manifest, split.groups, split.parts)
        choice = self._choose(grids)
        predictor = self._fit(choice, record)
        # An interrupted attempt may have chosen other extractors.
        shutil.rmtree(run.model, ignore_errors=True)
        predictor.save(run.model)

        metrics = describe(record, notes + choice.notes)
        metrics["preprocessing"] = {
            extractor.name: vars(extractor.preprocessing) for extractor in predictor.extractors
        }
        for part in ("val", "test") if settings.score_test else ("val",):
            scored_set = predictor.scored_set(
                cohort, split.rows(part), (cohort, split.rows(*learnt_parts(part, settings.refit)))
            )
            metrics[part] = score(scored_set)
        metrics["training"] = {
            "model": choice.description,
            "refit": settings.refit,
            "parameters": sum(extractor.parameters for extractor in predictor.extractors) or None,
            "device": self.device.type,
            "precision": "bf16-mixed" if self.bf16 else "32-true",
            "seconds": round(time.perf_counter() - started, 1),
        }
        if choice.search:
            metrics["search"] = choice.search
            save_search(run.search, choice.search)
        return save_result(run, metrics, scored_set, settings.score_test, manifest=cohort.manifest)

    def _choose(self, grids: Sequence[Any]) -> Choice:
        train, val = self.split.rows("train"), self.split.rows("val")

        def features(name: str) -> tuple[Matrix, Matrix]:
            return self._vectors(name, train, self.config.values.augment), self._vectors(name, val, 0)

        # All extraction first, so that the search can tell its time left.
        for name in self.extractors.by_name:
            features(name)
            self.extractors.rest(self.extractors.by_name[name])
        validation = Validation(self.data.targets[val], len({self.split.groups[row] for row in val}))
        config, targets = self.config, self._targets(train)
        if config.values.method == "sso_svd":
            return vote_on_regions(grids, features, targets, validation, config.regions, config.search.jobs)
        families, seed = self.extractors.families, config.values.seed_everything
        return search_deep_features(grids, features, families, targets, validation, config.search, seed)

    def _fit(self, choice: Choice, record: DataRecord) -> EnsemblePredictor:
        settings, winner = self.config.values, choice.winner
        cohort, test = self.data.cohort, self.split.rows("test")
        pipeline = self._fitted_on(choice, learnt_parts("test", settings.refit))
        validation = dict(zip(record.keys["val"], winner.probabilities.tolist(), strict=True))
        if context := context_of(cohort, self.split.rows("val")):
            # A refitted model has learnt these patients' other slices.
            before = self._fitted_on(choice, ["train"]) if settings.refit else pipeline
            answers = calibrated(before.logits(self._joined(choice, context, 0)), winner.temperature)
            validation |= zip((cohort.keys[row] for row in context), answers.tolist(), strict=True)
        if settings.score_test:
            # Through the cache, which `predict` only reads.
            for name in winner.extractors:
                self._vectors(name, test + context_of(cohort, test), 0)
        record = record.having_met(self.extractors.seen)
        if settings.refit:
            record = record.having_met({"train": record.sketches["val"]})
        return EnsemblePredictor(
            replace(record, refit=settings.refit),
            [self.extractors.by_name[name] for name in winner.extractors],
            pipeline,
            winner.temperature,
            validation,
        )

    def _fitted_on(self, choice: Choice, parts: Sequence[str]) -> FittedVote:
        rows = self.split.rows(*parts)
        joined = self._joined(choice, rows, self.config.values.augment)
        return choice.winner.fit(*choice.treat(joined, self._targets(rows)))

    def _joined(self, choice: Choice, rows: Sequence[int], copies: int) -> Matrix:
        return np.hstack([self._vectors(name, rows, copies) for name in choice.winner.extractors])

    def _vectors(self, name: str, rows: Sequence[int], copies: int) -> Matrix:
        return extract(
            self.extractors.by_name[name], with_copies(oriented_scans(self.data.cohort, rows), copies)
        )

    def _targets(self, rows: Sequence[int]) -> Matrix:
        return self.data.targets[rows].repeat(1 + self.config.values.augment)
