"""The entry `facts` of `metrics.json`: what a paper must state of a run. It holds no path."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from fibonet.data.manifests.manifest import Manifest
from fibonet.evaluation.flow import scan_flow
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves

Plain = Mapping[str, Any]

_RECIPE = ("optimizer", "lr", "weight_decay", "schedule", "warmup", "loss", "label_smoothing", "focal_gamma")
_OF_TRAINER = ("accumulate_grad_batches", "gradient_clip_val", "limit_train_batches", "limit_val_batches")


def gather_facts(run: RunFolder, metrics: Plain, manifest: Manifest | None) -> dict[str, Any]:
    """For a model that was trained before, `metrics` has its `facts`, which before version 0.4 are empty."""
    facts = dict(metrics.get("facts", {}))
    if run.started and not run.finished and "facts" not in metrics:
        config = yaml.safe_load(run.config.read_bytes())
        facts = {
            "software": {"Python": platform.python_version()} | metrics["versions"],
            "data": _data(run, metrics, manifest, config.get("data", {})),
            "split": _split(metrics, manifest, config.get("data", {})),
            "model": _model(run, metrics, config),
        }
    elif run.split.exists() and (metrics["split"]["kind"] == "other" or not facts):
        name = manifest.folder.resolve().name if manifest else None
        facts["scored_data"] = _data(run, metrics, manifest, {"name": name})
    return facts


def _data(run: RunFolder, metrics: Plain, manifest: Manifest | None, settings: Plain) -> dict[str, Any]:
    name = settings.get("name")
    if root := settings.get("root") or (not name and settings.get("table")):
        path = Path(root).resolve()
        name = path.parent.name if path.stem.casefold() == "manifest" else path.name
    scans = manifest.scans if manifest else []
    return {
        "name": name,
        "synthetic": bool(manifest and manifest.synthetic),
        "labels_from": manifest.labels_from if manifest else "",
        "patients_from": manifest.patients_from if manifest else "",
        "slices": next((note for note in metrics["notes"] if note.startswith("Slices of volumes")), ""),
        "sites": len({scan.site for scan in scans} - {""}),
        "flow": scan_flow(run, metrics, manifest),
    }


def _split(metrics: Plain, manifest: Manifest | None, settings: Plain) -> dict[str, Any]:
    split, scans = metrics["split"], manifest.scans if manifest else []
    if split["kind"] == "sites" and "grading" in metrics:
        # The sites leave nothing to draw or to repeat.
        settings = {}
    return {
        "kind": split["kind"],
        "identity": split["identity"],
        "seed": settings.get("split_seed"),
        "folds": settings.get("folds"),
        "fold": settings.get("fold"),
        "repeats": settings.get("repeats", 1),
        "has_own_validation_set": any(scan.split == "val" for scan in scans),
        "related_to_training": split.get("test_images_related_to_training", 0),
    }


def _model(run: RunFolder, metrics: Plain, config: Plain) -> dict[str, Any] | None:
    """None for a kind of run that is not known here."""
    names = metrics.get("series", {}).get("runs", [])
    runs = [RunFolder(run.path / name).read_metrics() for name in names] or [dict(metrics)]
    common = {"seed": config.get("seed_everything"), "runs": len(runs)}
    if "trainer" in config:
        return common | _network(run, runs, config)
    if "extractors" in config:
        return common | _ensemble(runs, config)
    if "grading" in metrics:
        rivals = len(metrics["grading"]["ranking"]) - 1
        return common | {
            "kind": "grader",
            "grader": config.get("grader", "el_apmc"),
            "discriminants": config["model"]["n_estimators"],
            "rivals": rivals,
        }
    return None


def _network(run: RunFolder, runs: Sequence[Plain], config: Plain) -> dict[str, Any]:
    model, trainer = config["model"], config["trainer"]
    options = dict(model["network"].get("init_args") or {})
    callbacks = trainer.get("callbacks") or []
    return {
        "kind": "network",
        "network": _class_name(model["network"]),
        "backbone": {key: options.get(key) for key in ("name", "pretrained", "frozen")}
        if model["network"]["class_path"] == "fibonet.models.Backbone"
        else None,
        "preprocessing": [runs[0]["preprocessing"]],
        "recipe": {key: model[key] for key in _RECIPE},
        "own_optimizer": _with_numbers(config.get("optimizer")),
        "own_scheduler": _with_numbers(config.get("lr_scheduler")),
        "batch_size": config["data"]["batch_size"],
        "augmentations": [entry["name"] for entry in config["data"]["augmentations"]],
        "trainer": {key: trainer[key] for key in _OF_TRAINER if trainer.get(key) is not None},
        "callbacks": list(map(_class_name, callbacks if isinstance(callbacks, list) else [callbacks])),
        "factors": model["factors"],
        "init": _last_part(config.get("init")),
        "teacher": _teacher(config["teacher"], model) if config["teacher"] else None,
        "finder": _last_part(config["finder"])
        if any(one["training"].get("finder") for one in runs)
        else None,
        "locators": sum(bool(one["training"].get("locator")) for one in runs),
        "parameters": [one["training"]["parameters"] for one in runs],
        "epochs": [one["training"]["epochs"] for one in runs],
        "kept_epochs": [one["training"]["epoch"] for one in runs],
        "best_by": config["best_by"] if runs[0]["checkpoint"] == "best" else None,
        "best_by_dice": any(curves.get("val/dice") for curves in read_curves(run)),
        "calibrated": all(one.get("temperature") for one in runs),
        "flip_average": runs[0].get("flip_average", False),
        "device": runs[0]["training"]["device"],
        "precision": runs[0]["training"]["precision"],
    }


def _teacher(path: str, model: Plain) -> dict[str, Any]:
    folder = RunFolder.holding(Path(path)) or RunFolder(Path(path))
    # The answers of a model that has learnt the validation set are not passed on.
    is_refit = folder.started and yaml.safe_load(folder.config.read_bytes()).get("refit")
    weights = {"answers": 0 if is_refit else model["teacher_answers"], "features": model["teacher_features"]}
    return {"name": folder.path.name, "teaches": [what for what, weight in weights.items() if weight]}


def _ensemble(runs: Sequence[Plain], config: Plain) -> dict[str, Any]:
    candidates = [one.get("search", {}).get("candidates", []) for one in runs]
    return {
        "kind": config["method"],
        "preprocessing": [entry for one in runs for entry in one["preprocessing"].values()],
        "extractors": list(dict.fromkeys(name for row in candidates[0] for name in row["extractors"])),
        "untrained_extractors": sum(spec.get("pretrained") is False for spec in config["extractors"]),
        "classifiers": list(config["classifiers"]),
        "candidates": list(map(len, candidates)),
        "chosen": [one["training"]["model"] for one in runs],
        "regions": config["regions"],
        "copies": config["augment"],
        "refit": config["refit"],
    }


def _class_name(entry: Plain) -> str:
    return entry["class_path"].rpartition(".")[2]


def _with_numbers(entry: Plain | None) -> dict[str, Any] | None:
    if not entry:
        return None
    arguments = entry.get("init_args") or {}
    numbers = {key: value for key, value in arguments.items() if type(value) in (int, float) and value}
    return {"name": _class_name(entry), "arguments": numbers}


def _last_part(path: str | None) -> str | None:
    """A run's name, also where one of its checkpoints was given."""
    return (RunFolder.holding(Path(path)) or RunFolder(Path(path))).path.name if path else None
