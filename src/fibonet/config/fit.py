"""The settings of one `fit`: what it resumes, and those of each run of a series."""

import copy
import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LRSchedulerTypeTuple
from torch.optim import Optimizer

from fibonet import models
from fibonet.config.files import load_plain
from fibonet.config.parser import SettingsParser, make_absolute, make_table_absolute
from fibonet.data.augmentation import mirrors
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.grouping import previews
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import DEFAULT_SIZE, VERSION
from fibonet.data.splitting.plan import SplitPlan
from fibonet.errors import FibonetError
from fibonet.inference.checkpoint import Checkpoint, grouping_version, preprocessing_version
from fibonet.models.finder import SHIPPED
from fibonet.plain import as_plain
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import RepeatAndFold
from fibonet.training import trainer
from fibonet.training.classifier import Classifier
from fibonet.training.gradcam import GradCAMCallback
from fibonet.training.loggers import quiet_lightning
from fibonet.training.recording import Merit
from fibonet.training.series import member_seed, require_single_split
from fibonet.training.starting_point import read_starting_point
from fibonet.training.teacher import teacher_folder
from fibonet.training.trainer import build_trainer

SPLIT_SETTINGS: tuple[str, ...] = (
    "split",
    "split_seed",
    "split_file",
    "val_fraction",
    "test_fraction",
    "folds",
    "fold",
)
SOURCE_SETTINGS: tuple[str, ...] = tuple(field.name for field in fields(Source) if field.name != "version")
_REPLACEMENTS = ("optimizer", "lr_scheduler")


class FitParts(NamedTuple):
    model: Classifier
    data: ScanDataModule
    trainer: dict[str, Any]
    gradcam: GradCAMCallback


class FitParser(SettingsParser):
    def __init__(self) -> None:
        parser = LightningArgumentParser(
            prog="fibonet fit", description="Train a network, then score it.", exit_on_error=False
        )
        super().__init__(parser)
        add = parser.add_argument
        add("--ckpt_path", type=str | None, help="A checkpoint or run folder to resume, with its settings.")
        add("--teacher", type=str | None, help="A finished run to learn from, on its data and its split.")
        add("--init", type=str | None, help="A run to fine-tune, with its network and image size.")
        add("--finder", type=str | None, help="`shipped` or a run, to outline training scans without a mask.")
        add("--keep", type=Literal["best", "last"], default="best", help="The epoch that is scored and used.")
        add("--best_by", type=Merit, default="accuracy", help="The validation score of the best epoch.")
        add("--score_test", type=bool, default=True, help="With false, the test set is left alone.")
        add("--seed_everything", type=int, default=0, help="Seed of the weights, batches and augmentation.")
        parser.add_lightning_class_args(ScanDataModule, "data")
        parser.add_lightning_class_args(Classifier, "model")
        parser.add_optimizer_args((Optimizer,))
        parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
        parser.add_class_arguments(GradCAMCallback, "gradcam", skip={"dirpath"})
        # These would leave a run folder without checkpoints, or put it elsewhere.
        fixed = {"barebones", "enable_checkpointing", "default_root_dir"}
        parser.add_class_arguments(Trainer, "trainer", skip={*fixed}, fail_untyped=False, instantiate=False)
        parser.set_defaults({f"trainer.{name}": value for name, value in trainer.DEFAULTS.items()})
        self._model_parser = ArgumentParser(exit_on_error=False)
        self._model_parser.add_class_arguments(Classifier, "model")

    def settle(self, values: Namespace, default_size: int) -> None:
        """Fill in what other settings decide, so that a stored config does not depend on later defaults."""
        model = self.instantiated(Namespace(model=values.model), self._model_parser).model
        values.model.lr, values.model.optimizer = model.hparams.lr, model.hparams.optimizer
        if values.model.flip_average is None:
            values.model.flip_average = mirrors(values.data.augmentations)
        if values.data.image_size is None:
            values.data.image_size = model.architecture.default_size or default_size

    def instantiate(self, values: Namespace) -> FitParts:
        built = self.instantiated(values)
        built.model.replacements = {
            name: values[name].as_dict() for name in _REPLACEMENTS if values.get(name)
        }
        return FitParts(built.model, built.data, vars(built.trainer), built.gradcam)

    def to_yaml(self, values: Namespace) -> str:
        values = values.clone()
        values.ckpt_path = None
        for name in _REPLACEMENTS:
            if not values.get(name):
                values.pop(name, None)
        lightning_defaults = inspect.signature(Trainer).parameters
        for name, value in list(vars(values.trainer).items()):
            # Lightning's defaults are left out, so that a release that drops one still reads the file.
            untouched = name not in trainer.DEFAULTS and value == lightning_defaults[name].default
            if untouched or not is_storable(value):
                del values.trainer[name]
        return super().to_yaml(values)

    def _required(self, values: Namespace) -> list[str]:
        optional = ("model.network", "trainer.max_epochs", "trainer.num_sanity_val_steps")
        keys = [key for key in super()._required(values) if not key.startswith(optional)]
        module, _, name = (values.get("model.network.class_path") or "").rpartition(".")
        if module == models.__name__:
            options = inspect.signature(getattr(models, name)).parameters
            keys += [
                f"model.network.init_args.{key}"
                for key, option in options.items()
                if option.default is not None
            ]
        return [*keys, "model.network"]


def is_storable(value: Any) -> bool:
    """False for a callback or logger that was given in Python as an object."""
    if isinstance(value, list):
        return all(map(is_storable, value))
    return isinstance(value, Namespace | dict | str | int | float | timedelta | None)


class FitConfig:
    """Later sources win: defaults, a resumed run's own config, `arguments` in order, then `overrides`."""

    def __init__(self, arguments: Sequence[str] = (), overrides: Mapping[str, Any] | None = None) -> None:
        self._parser = FitParser()
        self.values = self._parser.parse(arguments, overrides)
        self.resumed = _resumed_run(self.ckpt_path) if self.ckpt_path else None
        self.keeps_resumed_split = False
        # Of preprocessing and grouping. A series or sweep that an earlier release began keeps its own.
        self.version, self.grouping = VERSION, previews.VERSION
        self.default_size = DEFAULT_SIZE
        if self.resumed:
            stored = f"--config={self.resumed.config}"
            arguments = [stored, *arguments]
            self.values = self._parser.parse(arguments, overrides)
            before = self._parser.parse([stored], None)
            self.keeps_resumed_split = all(self.values.data[k] == before.data[k] for k in SPLIT_SETTINGS)
            self._point_at_checkpoint(self.resumed)
        elif self.ckpt_path and not (self.values.data.root or self.values.data.name or self.values.teacher):
            raise FibonetError(
                f"{self.ckpt_path} is not in a run's checkpoints/ folder. Give --ckpt_path "
                "RUN/checkpoints/last.ckpt, or add the --config that it was trained with."
            )
        self.start: Checkpoint | None = None
        if self.values.init:
            self._follow_start(arguments, overrides)
        if self.values.teacher:
            self._follow_teacher(arguments, overrides)
        make_absolute(self.values, "data.root", "data.split_file", "model.network.init_args.weights_file")
        make_table_absolute(self.values)
        if self.values.finder and self.values.finder.casefold() == SHIPPED:
            self.values.finder = SHIPPED
        else:
            make_absolute(self.values, "finder")
        if self.ckpt_path and self.is_series:
            raise FibonetError("A series cannot start from one checkpoint. Leave out --ckpt_path.")
        if not 0 <= self.values.seed_everything < 2**32:
            raise FibonetError("seed_everything must be from 0 to 4294967295.")
        require_single_split(self.values.data.split_file)

    @property
    def ckpt_path(self) -> Path | None:
        return Path(self.values.ckpt_path).expanduser() if self.values.ckpt_path else None

    @property
    def is_series(self) -> bool:
        data = self.values.data
        return SplitPlan(data.split, folds=data.folds, fold=data.fold, repeats=data.repeats).is_series

    def for_member(self, place: RepeatAndFold, plan: SplitPlan, member: RunFolder) -> FitConfig:
        """The settings of one run of a series, which continue it if it has begun."""
        config = copy.copy(self)
        # Deep, so that a callback given as an object does not carry one run's state into the next.
        values = config.values = copy.deepcopy(self.values)
        values.data.update(Namespace(split_seed=plan.seed, fold=plan.fold, repeats=1))
        values.seed_everything = member_seed(values.seed_everything, place)
        if values.teacher:
            values.teacher = str(RunFolder(Path(values.teacher)).member(place).path)
        last = member.checkpoint("last")
        values.ckpt_path = str(last) if last.exists() else None
        config.keeps_resumed_split = False
        return config

    def follow_checkpoint(self, stored: Checkpoint) -> None:
        """What was left to be decided follows the checkpoint that is resumed."""
        model, self.version = self.values.model, stored.data.preprocessing.version
        self.default_size = stored.data.preprocessing.size
        if model.optimizer == "auto":
            model.optimizer = stored.settings["model.optimizer"]
        if model.flip_average is None:
            model.flip_average = stored.settings["model.flip_average"]

    def instantiate(self) -> FitParts:
        self._parser.settle(self.values, self.default_size)
        parts = self._parser.instantiate(self.values)
        parts.data.adopt_version(self.version, self.grouping)
        if self.start:
            parts.data.plan = replace(parts.data.plan, seen=self.start.data.sketches)
        return parts

    def to_yaml(self) -> str:
        self._parser.settle(self.values, self.default_size)
        return self._parser.to_yaml(self.values)

    @classmethod
    def restate(cls, file: Path) -> str:
        return cls([f"--config={file}"]).to_yaml()

    def _follow_start(self, arguments: Sequence[str], overrides: Mapping[str, Any] | None) -> None:
        """The network and the preprocessing are those of `init`, unless they are given."""
        if self.values.teacher:
            raise FibonetError(
                "A student's split may test scans that --init has learnt. Leave one of them out."
            )
        self.start = start = read_starting_point(self.values.init)
        preprocessing = start.data.preprocessing
        inherited = {
            "model": {"network": as_plain(start.architecture.without_locator)},
            "data": {"image_size": preprocessing.size, "crop": preprocessing.crop}
            | {"sequences": start.data.source.sequences},
        }
        ckpt_path = self.values.ckpt_path
        self.values = self._parser.parse(
            [*(f"--{key}={json.dumps(value)}" for key, value in inherited.items()), *arguments], overrides
        )
        self.values.ckpt_path = ckpt_path
        make_absolute(self.values, "init")

    def _follow_teacher(self, arguments: Sequence[str], overrides: Mapping[str, Any] | None) -> None:
        """The settings of the data and the split that were left out become the teacher's."""
        make_absolute(self.values, "teacher")
        teacher = teacher_folder(Path(self.values.teacher))
        self.version, stored = preprocessing_version(teacher), load_plain(teacher.config)["data"]
        if teacher.members:
            self.grouping = grouping_version(teacher)
        defaults = self._parser.parse([]).data
        theirs = {
            name: stored.get(name, defaults[name]) for name in (*SOURCE_SETTINGS, *SPLIT_SETTINGS, "repeats")
        }
        # Parsed again on top of them, as a setting that is given at its default value was still asked for.
        inherited = f"--data={json.dumps(theirs, ensure_ascii=False)}"
        self.values.data = ours = self._parser.parse([inherited, *arguments], overrides).data
        make_absolute(self.values, "data.split_file")
        for name, wanted in theirs.items():
            if ours[name] is None:
                ours[name] = wanted
            elif ours[name] != wanted and name not in SOURCE_SETTINGS:
                advice = " For one fold, give that run of the series as --teacher." if name == "fold" else ""
                raise FibonetError(
                    f"A student takes the split of its teacher, whose data.{name} is {wanted}. "
                    f"Leave it out.{advice}"
                )

    def _point_at_checkpoint(self, run: RunFolder) -> None:
        """`ckpt_path` may name a run folder. A series finds its members' checkpoints itself."""
        if run.checkpoints.exists() or not (run.members or self.is_series):
            if self.ckpt_path and self.ckpt_path.is_dir():
                # A run that was stopped in its first epoch starts again.
                has_trained = run.finished or any(run.checkpoints.glob("*.ckpt"))
                which = "last" if run.finished or run.checkpoint("last").exists() else "best"
                self.values.ckpt_path = str(run.checkpoint(which)) if has_trained else None
            return
        elsewhere = self.values.output and Path(self.values.output).resolve() != run.path.resolve()
        if run.finished or elsewhere or not self.is_series:
            raise FibonetError(
                f"{run.path} is a series, which continues only while unfinished, in its own folder and with "
                f"its own settings. To train it afresh, give --config {run.config} in place of --ckpt_path."
            )
        self.values.ckpt_path = None


def _resumed_run(path: Path) -> RunFolder | None:
    """The run that a checkpoint or folder belongs to; for a member of an unfinished series, the series."""
    run = RunFolder(path) if path.is_dir() else RunFolder.holding(path)
    if not (run and run.started):
        return None
    series = RunFolder(run.path.absolute().parent)
    return series if series.started and series.members and not series.finished else run


def require_one_device(config: FitConfig, what: str, remedy: str) -> torch.device:
    """Lightning starts the whole command again for each further device."""
    trainer = trainer_of(config)
    if trainer.world_size > 1:
        raise FibonetError(f"{what} trains on one device. {remedy}.")
    return trainer.strategy.root_device


def trainer_of(config: FitConfig) -> Trainer:
    """Only to tell its devices. A notebook refuses most other strategies."""
    with quiet_lightning():
        return build_trainer(config.instantiate().trainer | {"strategy": "auto"}, RunFolder.fresh(), [])
