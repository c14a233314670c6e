"""A k-fold or repeated series: one child run for each split, of any method, and their pooled scores."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from fibonet.data.cohort import Cohort
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import Split, learnt_parts, save_split, summarise
from fibonet.errors import FibonetError
from fibonet.evaluation import tumours
from fibonet.evaluation.doubtful_labels import DoubtfulLabels
from fibonet.evaluation.results import Result, save_result
from fibonet.evaluation.scoring import ScoredSet, score, spread
from fibonet.inference.loading import load_member
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.predictions import Predictions, RepeatAndFold

log = logging.getLogger(__name__)

# Settings that may change when a series continues, perhaps on another machine.
_INCIDENTAL = {
    "data": ("root", "num_workers"),
    "trainer": ("accelerator", "enable_progress_bar", "logger"),
    "search": ("jobs",),
}


def run_series(
    run: RunFolder,
    config: str,
    cohort: Cohort,
    plan: SplitPlan,
    run_member: Callable[[RepeatAndFold, SplitPlan, RunFolder], object],
    restate: Callable[[Path], str],
    accelerator: str,
) -> Result:
    """Calls `run_member` for each child that is not finished; it must continue one that has begun.

    `restate` gives a stored config as this release would write it, with the settings added since.
    """
    plans = plan.members(cohort)
    # All are drawn first, so that an impossible split stops the series before any training.
    splits = {place: member_plan.draw(cohort) for place, member_plan in plans.items()}
    members = {place: run.member(place) for place in plans}
    if run.members and not run.finished:
        _require_same_series(run, config, restate(run.config) if run.started else None, cohort, splits)
    else:
        run.require_unused()
    run.write_config(config)
    for number, (place, member) in enumerate(members.items(), start=1):
        log.info("Run %d of %d%s", number, len(members), " is finished" if member.finished else "")
        if not member.finished:
            run_member(place, plans[place], member)
    return _pool(run, cohort, splits, accelerator)


def member_seed(seed: int, place: RepeatAndFold) -> int:
    return (seed + place[0] - 1) % 2**32


def require_single_split(file: str | None) -> None:
    if file and (series := RunFolder(Path(file).parent)).members:
        raise FibonetError(
            f"{file} belongs to a series, which has a split for each run. Give a run's own split.csv, "
            f"or the data.split, data.folds, data.repeats and data.split_seed of {series.config}."
        )


def _pool(run: RunFolder, cohort: Cohort, splits: Mapping[RepeatAndFold, Split], accelerator: str) -> Result:
    stored = {place: run.member(place).read_metrics() for place in splits}
    first = next(iter(stored.values()))
    parts = [part for part in ("val", "test") if all(part in scores for scores in stored.values())]
    scored_sets = {
        place: _scored_set(run.member(place), stored[place], parts[-1], cohort, split, accelerator)
        for place, split in splits.items()
    }
    pooled = ScoredSet.pooled(scored_sets)

    series: dict[str, Any] = {"runs": [run.member(place).path.name for place in splits]}
    series |= {part: spread(scores[part] for scores in stored.values()) for part in parts}
    if first["split"]["kind"] == "sites":
        series["sites"] = [split.tested_sites[0] for split in splits.values()]
    metrics = versions() | {name: first[name] for name in ("classes", "preprocessing")}
    metrics |= {
        "split": summarise(list(splits.values()), cohort.keys, _series_name(list(splits)), cohort.grouping),
        "notes": list(dict.fromkeys(note for scores in stored.values() for note in scores["notes"])),
        "val": series["val"]["mean"],
        parts[-1]: score(pooled),
        "series": series,
        "training": {name: first["training"][name] for name in ("parameters", "device", "precision")}
        | {"seconds": round(sum(scores["training"]["seconds"] for scores in stored.values()), 1)},
    }
    # A scan's part here is the most held-out one that it had in any run.
    by_scan = zip(*(split.parts for split in splits.values()), strict=True)
    overall = [min(roles, key=("test", "val", "train", "excluded").index) for roles in by_scan]
    save_split(run.split, cohort.manifest, cohort.groups, overall)
    doubts = DoubtfulLabels(pooled, cohort) if "test" in parts else None
    return save_result(run, metrics, pooled, "test" in parts, doubts, cohort.manifest)


def _scored_set(
    member: RunFolder, metrics: dict[str, Any], part: str, cohort: Cohort, split: Split, accelerator: str
) -> ScoredSet:
    rows = split.rows(part)
    training = cohort, split.rows(*learnt_parts(part, metrics["training"].get("refit", False)))
    is_all_in_file = metrics[part].keys().isdisjoint({"voters", *tumours.ENTRIES})
    if part == "test" and member.predictions.exists() and is_all_in_file:
        stored = Predictions.load(member.predictions)
        if stored.paths == [cohort.manifest.scans[row].path for row in rows]:
            return ScoredSet.of(cohort, rows, stored.classes, stored.probabilities, training)
    return load_member(member, accelerator).scored_set(cohort, rows, training)


def _series_name(places: list[RepeatAndFold]) -> str:
    repeats, folds = (len(set(numbers)) for numbers in zip(*places, strict=True))
    counts = {"repeats": repeats, "folds": folds}
    return " of ".join(f"{count} {noun}" for noun, count in counts.items() if count > 1)


def _require_same_series(
    run: RunFolder, config: str, stored: str | None, cohort: Cohort, splits: Mapping[RepeatAndFold, Split]
) -> None:
    if stored is None or essentials(stored) != essentials(config):
        raise FibonetError(
            f"{run.path} holds an unfinished series with other settings. Continue it with "
            f"--config {run.config} and this --output alone, or choose another --output."
        )
    for place, split in splits.items():
        member = run.member(place)
        drawn = summarise([split], cohort.keys)["identity"]
        if member.finished and member.read_metrics()["split"]["identity"] != drawn:
            raise FibonetError(
                f"The scans or their groups have changed since {member.path} was trained. Restore the data, "
                "or start the series again with another --output."
            )


def essentials(config: str) -> dict[str, Any]:
    """The settings of a stored config that decide its results."""
    settings = yaml.safe_load(config)
    settings.pop("gradcam", None)
    for section, names in _INCIDENTAL.items():
        for name in names:
            settings.get(section, {}).pop(name, None)
    return settings
