"""`fit`: train a network, score it, and write its run folder."""

import logging
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from fibonet.data.catalogue import english_names
from fibonet.data.datamodule import ScanDataModule
from fibonet.errors import FibonetError, some
from fibonet.evaluation.metrics import compute_metrics
from fibonet.inference.predictor import NetworkPredictor
from fibonet.runs.folder import RunFolder
from fibonet.training.checkpoint import read_checkpoint
from fibonet.training.classifier import Classifier
from fibonet.training.hardware import keep_freed_memory
from fibonet.training.trainer import build_trainer
from fibonet.workflows.fit_config import FitConfig
from fibonet.workflows.results import Result, describe, predict_rows, save_result

log = logging.getLogger(__name__)


def fit(config: str | os.PathLike[str] | None = None, **overrides: Any) -> Result:
    """Train, then score. Keywords mirror the config: `fit(data={"root": "scans"}, output="runs/a")`."""
    return run_fit(FitConfig([f"--config={os.fspath(config)}"] if config else [], overrides))


def run_fit(config: FitConfig) -> Result:
    started = time.perf_counter()
    settings = config.values
    keep_freed_memory()
    seed_everything(settings.seed_everything, verbose=False)
    recipe, data, trainer_settings = config.instantiate()
    run = _choose_folder(config)
    notes = [*data.manifest.notes, *data.split.notes]
    _announce(data, notes)

    with _quiet_lightning():
        trainer = build_trainer(trainer_settings, run)
        module = Classifier(recipe, data)
        if config.ckpt_path:
            _check_resumable(config.ckpt_path, module, trainer, run)
        run.write_config(config.to_yaml())
        data.split.save(run.split)
        log.info("Training on %s in %s, into %s", trainer.strategy.root_device, trainer.precision, run.path)
        with _logging_to(trainer, config):
            trainer.fit(module, datamodule=data, ckpt_path=config.ckpt_path, weights_only=True)

            # There is no best epoch when validation never ran.
            kept = settings.keep if run.checkpoint(settings.keep).exists() else "last"
            predictor = NetworkPredictor(read_checkpoint(run.checkpoint(kept)), trainer.strategy.root_device)
            metrics, predictions = describe(data.record, notes), None
            for part in ("val", "test") if settings.score_test else ("val",):
                rows = predict_rows(predictor, data.manifest, data.scans, data.split.rows(part))
                predictions = rows if part == "test" else None
                metrics[part] = compute_metrics(rows)
                _log_scores(trainer, part, metrics[part])

    metrics["checkpoint"] = kept
    metrics["training"] = {
        "epoch": predictor.checkpoint.epochs,
        "epochs": trainer.current_epoch,
        "parameters": sum(parameter.numel() for parameter in module.parameters()),
        "device": trainer.strategy.root_device.type,
        "precision": trainer.precision,
        "seconds": round(time.perf_counter() - started, 1),
    }
    return save_result(run, metrics, predictions)


def _choose_folder(config: FitConfig) -> RunFolder:
    resumed = RunFolder.holding(config.ckpt_path) if config.ckpt_path else None
    output = Path(config.values.output).expanduser() if config.values.output else None
    if resumed and not resumed.finished and (output is None or output.resolve() == resumed.path.resolve()):
        return resumed
    run = RunFolder(output) if output else RunFolder.fresh()
    run.require_outside(config.values.data.root)
    run.require_unused()
    return run


def _announce(data: ScanDataModule, notes: list[str]) -> None:
    split = data.record.split
    counts = ", ".join(f"{count} {part}" for part, count in split["images"].items() if count)
    log.info("%d classes: %s", len(data.record.classes), some(english_names(data.record.classes), 8))
    log.info("Images: %s; %s", counts, split["description"])
    for line in [*notes, *split["caveats"]]:
        log.info("%s", line)


def _check_resumable(file: Path, module: Classifier, trainer: Trainer, run: RunFolder) -> None:
    stored = read_checkpoint(file)
    for what, then, now in (
        ("network", stored.architecture, module.recipe.network),
        ("data.image_size", stored.data.preprocessing, module.data.preprocessing),
        # On another split, images that the checkpoint has learnt would be tested.
        ("set of scans or split", stored.data.split["identity"], module.data.split["identity"]),
        # The stored optimiser and schedule would silently beat these.
        *((name, value, module.settings.get(name)) for name, value in stored.settings.items()),
    ):
        if then != now:
            raise FibonetError(
                f"{file} was trained with a different {what}. Resume with its own config and data, "
                "or leave out --ckpt_path to start afresh."
            )
    # In its own folder, a run with no epoch left can still be scored.
    needed = stored.epochs if run == RunFolder.holding(file) else stored.epochs + 1
    if trainer.max_epochs is not None and 0 <= trainer.max_epochs < needed:
        raise FibonetError(f"{file} has trained {stored.epochs} epochs. Raise --trainer.max_epochs.")


def _log_scores(trainer: Trainer, part: str, scores: dict[str, Any]) -> None:
    numbers = {f"final/{part}/{name}": value for name, value in scores.items() if isinstance(value, float)}
    for logger in trainer.loggers:
        logger.log_metrics(numbers, step=trainer.global_step)
        logger.save()


@contextmanager
def _logging_to(trainer: Trainer, config: FitConfig) -> Iterator[None]:
    try:
        for logger in trainer.loggers:
            logger.log_hyperparams(yaml.safe_load(config.to_yaml()))
        yield
    finally:
        # Left open, a W&B run would swallow the next one in this process.
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                logger.experiment.finish()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide advertisements, and advice that does not apply to batches cut from a cache."""
    loggers = [logging.getLogger(f"lightning.{name}.utilities.rank_zero") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec")
            yield
    except MisconfigurationException as error:
        raise FibonetError(f"Correct the trainer settings: {error}") from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
