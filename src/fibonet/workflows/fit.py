"""`fit`: train a network, or a series of them, and write the run folder."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.utilities.seed import isolate_rng

from fibonet.config.fit import FitConfig, require_one_device, trainer_of
from fibonet.config.parser import config_flags
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.grouping import groups
from fibonet.data.preprocessing import VERSION
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import save_split
from fibonet.environment import environment
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import calibrated, fit_temperature
from fibonet.evaluation.results import Result, announce, describe, save_result
from fibonet.evaluation.scoring import ScoredSet, score
from fibonet.inference.checkpoint import Checkpoint, finished, preprocessing_version, read_checkpoint
from fibonet.inference.network import NetworkPredictor
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves
from fibonet.runs.predictions import Probabilities, RepeatAndFold
from fibonet.storage import PathLike, require_outside
from fibonet.training.callbacks import FactoredHead
from fibonet.training.classifier import Classifier, Recipe
from fibonet.training.gradcam import HeatTracker
from fibonet.training.launch import fit_in_new_process, would_fork
from fibonet.training.loggers import interruptible, log_scores, logging_to, quiet_lightning
from fibonet.training.series import run_series
from fibonet.training.teacher import Teacher, require_same_series, teacher_folder
from fibonet.training.trainer import build_trainer

log = logging.getLogger(__name__)


def adopt_stored_split(stored: Checkpoint, data: ScanDataModule, config: FitConfig) -> None:
    """Drawing it again could give another one: the grouping rule or the folder may have changed since."""
    regrouped = stored.data.split["grouping_version"] != groups.VERSION
    if config.keeps_resumed_split or (regrouped and not config.resumed and not data.plan.file):
        data.split = stored.data.restore_split(data.cohort)


def require_resumable(stored: Checkpoint, module: Classifier, trainer: Trainer, run: RunFolder) -> None:
    was, is_now = stored.data.preprocessing, module.data.preprocessing
    for what, then, now in (
        ("network", stored.architecture, module.recipe.network),
        (f"data.image_size ({was.size})", was.size, is_now.size),
        (f"data.crop ({was.crop})", was.crop, is_now.crop),
        # On another split, images that the checkpoint has learnt would be tested.
        ("set of scans or split", stored.data.split["identity"], module.data.split["identity"]),
        # The stored optimiser and schedule would silently beat these.
        *((f"{name} ({value})", value, module.settings.get(name)) for name, value in stored.settings.items()),
    ):
        if then != now:
            raise FibonetError(
                f"{stored.file} was trained with a different {what}. Resume with its own config and data, "
                "or leave out --ckpt_path to start afresh."
            )
    # In its own folder, a run with no epoch left can still be scored.
    at_home = stored.file.parent.resolve() == run.checkpoints.resolve()
    needed = stored.epochs if at_home else stored.epochs + 1
    if trainer.max_epochs is not None and 0 <= trainer.max_epochs < needed:
        raise FibonetError(f"{stored.file} has trained {stored.epochs} epochs. Raise --trainer.max_epochs.")


def fit(config: PathLike | None = None, **overrides: Any) -> Result:
    """Train, then score. Keywords mirror the config: `fit(data={"root": "scans"}, output="runs/a")`."""
    return run_fit(FitConfig(config_flags(config), overrides))


def run_fit(config: FitConfig) -> Result:
    # Training seeds the process's random numbers, and Lightning notes the seed in the environment.
    seed = str(config.values.seed_everything)
    with (
        isolate_rng(include_cuda=torch.cuda.is_initialized()),
        environment(PL_GLOBAL_SEED=seed, PL_SEED_WORKERS="0"),
    ):
        return _fit(config)


def _fit(config: FitConfig) -> Result:
    output = Path(config.values.output).expanduser() if config.values.output else None
    run, resumed = RunFolder(output) if output else RunFolder.fresh(), config.resumed
    if resumed and not resumed.finished and (output is None or output.resolve() == resumed.path.resolve()):
        run = resumed
    require_outside(run.path, config.values.data.root)
    if config.is_series:
        return _fit_series(config, run)
    if would_fork(config) and trainer_of(config).world_size > 1:
        return fit_in_new_process(config, run)
    with quiet_lightning():
        job = _Job.of(config, run)
    if not job.trainer.is_global_zero:
        # With many devices, the first process alone keeps the run folder, and scores.
        logging.getLogger("fibonet").setLevel(logging.ERROR)
        job.follow()
        raise SystemExit(0)
    with run.claimed():
        if run is not resumed:
            run.require_unused()
        return job.lead()


def _fit_series(config: FitConfig, run: RunFolder) -> Result:
    def fit_member(place: RepeatAndFold, plan: SplitPlan, member: RunFolder) -> None:
        with quiet_lightning():
            job = _Job.of(config.for_member(place, plan, member), member, data.preprocessing.version)
        job.lead()

    device = require_one_device(config, "A series", "Train each fold as a job of its own, with --data.fold")
    data = config.instantiate().data
    teacher = RunFolder(Path(config.values.teacher)) if config.values.teacher else None
    data.adopt_version(preprocessing_version(teacher or run))
    if teacher:
        require_same_series(teacher, data)
    with run.claimed():
        return run_series(
            run, config.to_yaml(), data.cohort, data.plan, fit_member, FitConfig.restate, str(device)
        )


@dataclass
class _Job:
    """The training of one network."""

    config: FitConfig
    run: RunFolder
    recipe: Recipe
    data: ScanDataModule
    trainer: Trainer
    stored: Checkpoint | None
    started: float

    @classmethod
    def of(cls, config: FitConfig, run: RunFolder, version: int = VERSION) -> _Job:
        started, settings = time.perf_counter(), config.values
        seed_everything(settings.seed_everything, verbose=False)
        stored = read_checkpoint(config.ckpt_path) if config.ckpt_path else None
        if stored and settings.model.optimizer == "auto":
            settings.model.optimizer = stored.settings["model.optimizer"]
        if stored and settings.model.flip_average is None:
            settings.model.flip_average = stored.settings["model.flip_average"]
        recipe, data, trainer_settings, tracking = config.instantiate()
        if stored:
            version = stored.data.preprocessing.version
        elif settings.teacher:
            version = preprocessing_version(teacher_folder(Path(settings.teacher)))
        data.adopt_version(version)
        callbacks: list[Callback] = [FactoredHead(data.manifest.classes)] if recipe.factors else []
        if tracking.scans:
            callbacks.append(HeatTracker(tracking, data, run))
        trainer = build_trainer(trainer_settings, run, callbacks)
        if data.batch_size < 2 * trainer.world_size:
            raise FibonetError("The devices share each batch. Raise data.batch_size to 2 or more for each.")
        return cls(config, run, recipe, data, trainer, stored, started - (stored.seconds if stored else 0))

    def follow(self) -> None:
        with quiet_lightning():
            self._train(self._module())

    def lead(self) -> Result:
        run, data, trainer, settings = self.run, self.data, self.trainer, self.config.values
        with quiet_lightning():
            module = self._module()
            notes = [*data.manifest.notes, *data.split.notes]
            announce(data.record, notes)
            if self.stored:
                require_resumable(self.stored, module, trainer, run)
            run.write_config(self.config.to_yaml())
            save_split(run.split, data.manifest, data.split.groups, data.split.parts)
            where = (
                f"{trainer.world_size} devices" if trainer.world_size > 1 else trainer.strategy.root_device
            )
            log.info("Training on %s in %s, into %s", where, trainer.precision, run.path)
            with logging_to(trainer, self.config.to_yaml()):
                self._train(module)

                # There is no best epoch when validation never ran.
                kept = settings.keep if run.checkpoint(settings.keep).exists() else "last"
                predictor, on_validation, epochs = _calibrate(run, kept, data, trainer)
                metrics = describe(data.record, notes)
                for part in ("val", "test") if settings.score_test else ("val",):
                    rows, training = data.split.rows(part), (data.cohort, data.split.rows("train"))
                    probabilities = (
                        on_validation if part == "val" else predictor.predict_rows(data.cohort, rows)
                    )
                    scored_set = ScoredSet.of(data.cohort, rows, predictor.classes, probabilities, training)
                    metrics[part] = score(scored_set)
                    log_scores(trainer, part, metrics[part])

        metrics["checkpoint"] = kept
        metrics["flip_average"] = predictor.checkpoint.settings["model.flip_average"]
        metrics["temperature"] = predictor.checkpoint.temperature
        shown = read_curves(run)[0]["val/accuracy"] if run.history.exists() else {}
        metrics["training"] = {
            "epoch": predictor.checkpoint.epochs,
            "epochs": epochs,
            "val_accuracy": shown.get(predictor.checkpoint.epochs),
            "parameters": sum(parameter.numel() for parameter in module.network.parameters()),
            "device": trainer.strategy.root_device.type,
            "precision": trainer.precision,
            "seconds": round(time.perf_counter() - self.started, 1),
        }
        return save_result(run, metrics, scored_set, save_predictions=settings.score_test)

    def _module(self) -> Classifier:
        if self.stored:
            adopt_stored_split(self.stored, self.data, self.config)
        if teacher := self.config.values.teacher:
            Teacher(Path(teacher), self.trainer.strategy.root_device).teach(self.data)
        return Classifier(self.recipe, self.data, self.started, resumed=self.stored is not None)

    def _train(self, module: Classifier) -> None:
        with interruptible(f"Continue with `fibonet fit --ckpt_path {self.run.path}`."):
            self.trainer.fit(module, datamodule=self.data, ckpt_path=self.config.ckpt_path, weights_only=True)


def _calibrate(
    run: RunFolder, kept: str, data: ScanDataModule, trainer: Trainer
) -> tuple[NetworkPredictor, Probabilities, int]:
    """Calibrates both checkpoints. Returns the kept one, its validation answers, and the epochs."""
    rows = data.split.rows("val")
    groups = len({data.split.groups[row] for row in rows})
    logits, predictors = {}, {}
    for which in ("best", "last"):
        if run.checkpoint(which).exists():
            checkpoint = read_checkpoint(run.checkpoint(which))
            predictor = predictors[which] = NetworkPredictor(checkpoint, trainer.strategy.root_device)
            if checkpoint.epochs not in logits:
                logits[checkpoint.epochs] = predictor.logits(data.scans.images(row) for row in rows)
            temperature = fit_temperature(logits[checkpoint.epochs], data.targets[rows], groups)
            predictor.checkpoint = finished(checkpoint, temperature, predictor.probe)
    chosen = predictors[kept].checkpoint
    return predictors[kept], calibrated(logits[chosen.epochs], chosen.temperature or 1.0), max(logits)
