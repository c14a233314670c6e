"""The settings of `fit`, as LightningCLI would read them."""

import inspect
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from fibonet import models
from fibonet.data.augmentation import mirrors
from fibonet.data.datamodule import ScanDataModule
from fibonet.training import trainer
from fibonet.training.heat_tracker import HeatTracking
from fibonet.training.recipe import Recipe
from fibonet.workflows.settings_parser import SettingsParser


class FitParts(NamedTuple):
    recipe: Recipe
    data: ScanDataModule
    trainer: dict[str, Any]
    gradcam: HeatTracking


class FitParser(SettingsParser):
    def __init__(self) -> None:
        parser = LightningArgumentParser(
            prog="fibonet fit", description="Train a network, then score it.", exit_on_error=False
        )
        super().__init__(parser)
        add = parser.add_argument
        add("--ckpt_path", type=str | None, help="A checkpoint or run folder to resume, with its settings.")
        add("--teacher", type=str | None, help="A finished run to learn from, on its data and its split.")
        add("--keep", type=Literal["best", "last"], default="best", help="The epoch that is scored and used.")
        add("--score_test", type=bool, default=True, help="With false, the test set is left alone.")
        add("--seed_everything", type=int, default=0, help="Seed of the weights, batches and augmentation.")
        parser.add_lightning_class_args(ScanDataModule, "data")
        parser.add_class_arguments(Recipe, "model")
        parser.add_class_arguments(HeatTracking, "gradcam")
        # These would leave a run folder without checkpoints, or put it elsewhere.
        fixed = {"fast_dev_run", "barebones", "enable_checkpointing", "default_root_dir"}
        parser.add_class_arguments(Trainer, "trainer", skip={*fixed}, fail_untyped=False, instantiate=False)
        parser.set_defaults({f"trainer.{name}": value for name, value in trainer.DEFAULTS.items()})
        self._model_parser = ArgumentParser(exit_on_error=False)
        self._model_parser.add_class_arguments(Recipe, "model")

    def settle(self, values: Namespace) -> None:
        """Fill in what other settings decide, so that a stored config does not depend on later defaults."""
        recipe = self.instantiated(Namespace(model=values.model), self._model_parser).model
        values.model.lr, values.model.optimizer = recipe.lr, recipe.optimizer
        if values.model.flip_average is None:
            values.model.flip_average = mirrors(values.data.augmentations)
        if values.data.image_size is None:
            values.data.image_size = recipe.network.default_size

    def instantiate(self, values: Namespace) -> FitParts:
        built = self.instantiated(values)
        return FitParts(built.model, built.data, vars(built.trainer), built.gradcam)

    def to_yaml(self, values: Namespace) -> str:
        values = values.clone()
        values.ckpt_path = None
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
                f"model.network.init_args.{key}" for key, own in options.items() if own.default is not None
            ]
        return [*keys, "model.network"]


def is_storable(value: Any) -> bool:
    """False for a callback or logger that was given in Python as an object."""
    if isinstance(value, list):
        return all(map(is_storable, value))
    return isinstance(value, Namespace | dict | str | int | float | timedelta | None)
