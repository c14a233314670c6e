"""`fit`: train a network, or a series of them, and write the run folder."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer, seed_everything

from fibonet.config.fit import FitConfig, is_storable, require_one_device, trainer_of
from fibonet.config.parser import config_flags
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import save_split
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import calibrated, fit_temperature
from fibonet.evaluation.results import Result, announce, describe, save_result
from fibonet.evaluation.scoring import score
from fibonet.inference.checkpoint import (
    Checkpoint,
    finished,
    grouping_version,
    preprocessing_version,
    read_checkpoint,
)
from fibonet.inference.network import NetworkPredictor
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves
from fibonet.runs.predictions import Probabilities, RepeatAndFold
from fibonet.storage import PathLike, require_outside
from fibonet.training.classifier import Classifier
from fibonet.training.finder import outline_training_scans
from fibonet.training.launch import fit_in_new_process, names_forking, would_fork
from fibonet.training.loggers import interruptible, isolated_training, log_scores, logging_to, quiet_lightning
from fibonet.training.series import run_series
from fibonet.training.teacher import Teacher, require_same_series
from fibonet.training.trainer import build_trainer

log = logging.getLogger(__name__)


def fit(config: PathLike | None = None, **overrides: Any) -> Result:
    """Train, then score. Keywords mirror the config: `fit(data={"root": "scans"}, output="runs/a")`."""
    return run_fit(FitConfig(config_flags(config), overrides))


def run_fit(config: FitConfig) -> Result:
    output = Path(config.values.output).expanduser() if config.values.output else None
    run, resumed = RunFolder(output) if output else RunFolder.fresh(), config.resumed
    if resumed and not resumed.finished and (output is None or output.resolve() == resumed.path.resolve()):
        run = resumed
    require_outside(run.path, config.values.data.root)
    with isolated_training():
        if config.values.trainer.fast_dev_run:
            return _try_briefly(config, run)
        return _fit_series(config, run) if config.is_series else _fit_one(config, run)


def _fit_one(config: FitConfig, run: RunFolder) -> Result:
    if would_fork(config.values.trainer.strategy) and trainer_of(config).world_size > 1:
        return _fit_apart(config, run)
    job = _Job.of(config, run)
    if not job.trainer.is_global_zero:
        # With many devices, the first process alone keeps the run folder, and scores.
        logging.getLogger("fibonet").setLevel(logging.ERROR)
        job.train_only()
        raise SystemExit(0)
    with run.claimed():
        if run is not config.resumed:
            run.require_unused()
        return job.train_and_score()


def _fit_apart(config: FitConfig, run: RunFolder) -> Result:
    settings = config.to_yaml()
    if "__main__." in settings or not all(map(is_storable, vars(config.values.trainer).values())):
        raise FibonetError(
            "Several devices train in new processes, which cannot see this notebook's classes and objects. "
            "Put the classes in a module and give callbacks by class_path, or set trainer.devices to 1."
        )
    flags = [f"--ckpt_path={config.ckpt_path}"] if config.ckpt_path else []
    if names_forking(config.values.trainer.strategy):
        flags.append("--trainer.strategy=auto")
    return fit_in_new_process(settings, flags, run)


def _fit_series(config: FitConfig, run: RunFolder) -> Result:
    def fit_member(place: RepeatAndFold, plan: SplitPlan, member: RunFolder) -> None:
        _Job.of(config.for_member(place, plan, member), member).train_and_score()

    device = require_one_device(config, "A series", "Train each fold as a job of its own, with --data.fold")
    if not config.values.teacher:
        config.version, config.grouping = preprocessing_version(run), grouping_version(run)
    data = config.instantiate().data
    if config.values.teacher:
        require_same_series(RunFolder(Path(config.values.teacher)), data)
    with run.claimed():
        return run_series(
            run, config.to_yaml(), data.cohort, data.plan, fit_member, FitConfig.restate, str(device)
        )


def _try_briefly(config: FitConfig, run: RunFolder) -> Result:
    """Lightning's `fast_dev_run`, on the first split of a series. It writes and scores nothing."""
    if config.is_series:
        data = config.instantiate().data
        place, plan = next(iter(data.plan.members(data.cohort).items()))
        config = config.for_member(place, plan, RunFolder.fresh())
    _Job.of(config, run).train_only()
    return Result({}, None, None)


@dataclass
class _Job:
    """The training of one network."""

    config: FitConfig
    run: RunFolder
    model: Classifier
    data: ScanDataModule
    trainer: Trainer
    stored: Checkpoint | None
    started: float

    @classmethod
    def of(cls, config: FitConfig, run: RunFolder) -> _Job:
        started, settings = time.perf_counter(), config.values
        seed_everything(settings.seed_everything, verbose=False)
        if stored := read_checkpoint(config.ckpt_path) if config.ckpt_path else None:
            config.follow_checkpoint(stored)
            started -= stored.seconds
        with quiet_lightning():
            model, data, trainer_settings, gradcam = config.instantiate()
            gradcam.dirpath = run.path
            trainer = build_trainer(trainer_settings, run, [gradcam], settings.best_by)
        if data.batch_size < 2 * trainer.world_size:
            raise FibonetError("The devices share each batch. Raise data.batch_size to 2 or more for each.")
        return cls(config, run, model, data, trainer, stored, started)

    def train_only(self) -> None:
        with quiet_lightning():
            self._prepare()
            self._train()

    def train_and_score(self) -> Result:
        run, data, trainer, settings = self.run, self.data, self.trainer, self.config.values
        with quiet_lightning():
            self._prepare()
            notes = data.notes
            if settings.model.locate is not False:
                notes += data.masks.notes
            announce(data.record, data.manifest, notes)
            self._require_epochs_left()
            run.write_config(self.config.to_yaml())
            save_split(run.split, data.manifest, data.split.groups, data.split.parts)
            where = (
                f"{trainer.world_size} devices" if trainer.world_size > 1 else trainer.strategy.root_device
            )
            log.info("Training on %s in %s, into %s", where, trainer.precision, run.path)
            with logging_to(trainer, self.config.to_yaml()):
                self._train()

                # There is no best epoch when validation never ran.
                kept = settings.keep if run.checkpoint(settings.keep).exists() else "last"
                predictor, on_validation, epochs = _calibrate(run, kept, data, trainer)
                metrics, scored_set = describe(data.record, notes), None
                for part in ("val", "test") if settings.score_test else ("val",):
                    if rows := data.split.rows(part):
                        training = data.cohort, data.split.rows("train")
                        answers = on_validation if part == "val" else None
                        scored_set = predictor.scored_set_of(answers, data.cohort, rows, training)
                        metrics[part] = score(scored_set)
                        log_scores(trainer, part, metrics[part])
        metrics |= {"checkpoint": kept} | self._describe_training(predictor.checkpoint, epochs)
        return save_result(run, metrics, scored_set, settings.score_test, manifest=data.manifest)

    def _prepare(self) -> None:
        config, data, stored = self.config, self.data, self.stored
        if stored:
            # Drawing the split again could give another: the grouping rule or the folder may have changed.
            regrouped = stored.data.split["grouping_version"] != data.cohort.grouping
            if config.keeps_resumed_split or (regrouped and not config.resumed and not data.plan.file):
                data.split = stored.data.restore_split(data.cohort)
        if config.start:
            data.record = data.record.having_met(config.start.data.sketches)
        if teacher := config.values.teacher:
            Teacher(Path(teacher), self.trainer.strategy.root_device).teach(data, resumed=bool(stored))
        if config.values.finder and config.values.model.locate is False:
            log.info("The finder is not used, as model.locate is false.")
        elif config.values.finder:
            outline_training_scans(config.values.finder, data, self.trainer.strategy.root_device)
        if not data.split.rows("val"):
            self._require_no_validation_metric()
        if "optimizer" in self.model.replacements:
            log.info("--optimizer takes the place of model.optimizer, model.lr and model.weight_decay.")
        self.model.prepare_training(data, stored, config.start)

    def _require_no_validation_metric(self) -> None:
        monitors = [getattr(callback, "monitor", None) for callback in self.trainer.callbacks]  # type: ignore[attr-defined]
        for monitor in [*monitors, self.config.values.get("lr_scheduler.init_args.monitor")]:
            if str(monitor).startswith("val/"):
                raise FibonetError(f"There is no {monitor} without validation scans. Monitor train/loss.")

    def _require_epochs_left(self) -> None:
        if (stored := self.stored) and (most := self.trainer.max_epochs) is not None:
            # In its own folder, a run with no epoch left can still be scored.
            at_home = stored.file.parent.resolve() == self.run.checkpoints.resolve()
            if 0 <= most < (stored.epochs if at_home else stored.epochs + 1):
                raise FibonetError(
                    f"{stored.file} has trained {stored.epochs} epochs. Raise --trainer.max_epochs."
                )

    def _train(self) -> None:
        checkpoint = self.config.ckpt_path
        with interruptible(f"Continue with `fibonet fit --ckpt_path {self.run.path}`."):
            self.trainer.fit(self.model, datamodule=self.data, ckpt_path=checkpoint, weights_only=True)

    def _describe_training(self, kept: Checkpoint, epochs: int) -> dict[str, Any]:
        shown = read_curves(self.run)[0]["val/accuracy"] if self.run.history.exists() else {}
        return {
            "flip_average": kept.settings["model.flip_average"],
            "temperature": kept.temperature,
            "training": {
                "epoch": kept.epochs,
                "epochs": epochs,
                "locator": kept.settings["model.locate"],
                "finder": bool(kept.settings["finder"]),
                "val_accuracy": shown.get(kept.epochs),
                "parameters": sum(parameter.numel() for parameter in self.model.network.parameters()),
                "device": self.trainer.strategy.root_device.type,
                "precision": self.trainer.precision,
                "seconds": round(time.perf_counter() - self.started, 1),
            },
        }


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
            temperature = (
                fit_temperature(logits[checkpoint.epochs], data.targets[rows], groups) if rows else None
            )
            predictor.checkpoint = finished(checkpoint, temperature, predictor.probe)
    chosen = predictors[kept].checkpoint
    return predictors[kept], calibrated(logits[chosen.epochs], chosen.temperature or 1.0), max(logits)
