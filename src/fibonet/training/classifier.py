"""The one LightningModule. It trains any network."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import ModelPruning
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from fibonet.data.augmentation import mirrors
from fibonet.data.batches import NO_CLASS, Batch
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.outlines import THRESHOLD
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.evaluation.metrics import weighted_metrics
from fibonet.inference.checkpoint import Checkpoint, checkpoint_entries, parse_checkpoint
from fibonet.inference.network import Mirrored
from fibonet.models import Architecture, Fibonacci
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.models.locator import LocatingNet
from fibonet.models.probing import checked_probe, head_of
from fibonet.models.widening import widened
from fibonet.plain import as_plain
from fibonet.training.callbacks import (
    DivergenceCheck,
    FactoredHead,
    NormWarmup,
    Resumption,
    SyncedActivations,
)
from fibonet.training.losses import ClassificationLoss, Distillation, LossName, outline_loss
from fibonet.training.matching import (
    hold_out,
    require_same_data,
    require_same_recipe,
    size_for_network,
    with_locator,
)
from fibonet.training.means import WeightedMean
from fibonet.training.optimizers import OptimizerName, ScheduleName, optimizer_config
from fibonet.training.starting_point import take_weights

__all__ = ["Classifier"]

METRICS: tuple[str, ...] = (
    "train/loss",
    "train/accuracy",
    "val/loss",
    "val/accuracy",
    "train/cross_entropy",
    "val/dice",
    "val/balanced_accuracy",
    "val/auc",
)


class Classifier(LightningModule):
    """A network and how to train it. The network is built once a `ScanDataModule` gives the classes.

    Args:
        network: The network. Its options are set as in `--model.network.blocks 6`.
        lr: Peak learning rate. By default 3e-3; to fine-tune a backbone, 3e-4, or 5e-5 for a transformer.
        weight_decay: Decay of the weights, but not of biases and norms. At 0, AdamW is Adam.
        schedule: `warmup_linear` rises, then falls to zero. `paper` is flat for 13 epochs, then × 0.9
            an epoch.
        warmup: Share of the steps over which `warmup_linear` rises.
        loss: `weighted` weighs classes inversely to their size, `balanced` scales those weights to sum
            to 1, and `focal` is weighted focal loss.
        label_smoothing: Share of each target that is spread over all classes.
        focal_gamma: Exponent of the focal loss.
        optimizer: `muon` orthogonalises the convolutions' updates, and leaves the rest to AdamW. `auto` is
            `muon` under the `warmup_linear` schedule, and `adamw` under the others and for fine-tuning.
        flip_average: Answer with the mean for a scan and its mirror image. By default, where
            `data.augmentations` has a HorizontalFlip.
        factors: Where the classes are pairs such as `glioma T1`, learn the last word and the rest apart.
        teacher_answers: With a teacher, the share of the loss that follows its answers, not the labels.
        teacher_features: With a teacher, the weight of the loss for predicting its features.
        locate: Learn where the tumour is, and classify what is there. By default, where training scans
            have masks, or a finder outlines them.
    """

    network: nn.Module
    # What `network` was built from: `architecture`, with the locator if it has one.
    assembled: Architecture

    def __init__(
        self,
        network: Architecture = Fibonacci(),  # noqa: B008
        lr: float | None = None,
        weight_decay: float = 0.05,
        schedule: ScheduleName = "warmup_linear",
        warmup: float = 0.1,
        loss: LossName = "plain",
        label_smoothing: float = 0.1,
        focal_gamma: float = 2.0,
        optimizer: OptimizerName = "auto",
        flip_average: bool | None = None,
        factors: bool = False,
        teacher_answers: float = 0.5,
        teacher_features: float = 3.0,
        locate: bool | None = None,
    ) -> None:
        super().__init__()
        self.architecture = _architecture(network)
        fine_tuning_lr = self.architecture.fine_tuning_lr
        if lr is None:
            lr = fine_tuning_lr or 3e-3
        if optimizer == "auto":
            optimizer = "muon" if schedule == "warmup_linear" and not fine_tuning_lr else "adamw"
        network = as_plain(self.architecture)
        self.save_hyperparameters()
        # LightningCLI saves the values of its config, in which these may be missing.
        self.hparams.update(as_plain(self.hparams), network=network, lr=float(lr), optimizer=optimizer)
        _require_valid(self.hparams)

        self.record: DataRecord | None = None
        self.distillation: Distillation | None = None
        # `optimizer` and `lr_scheduler` as LightningCLI gives them, in place of the recipe's.
        self.replacements: dict[str, dict[str, Any]] = {}
        self._loaded: Checkpoint | None = None
        self._temperature: float | None = None
        self._validated: list[tuple[Tensor, Tensor]] = []
        self._started = time.perf_counter()

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> Self:
        """As Lightning's, but it runs no pickled code and imports nothing that a checkpoint names."""
        kwargs = {"weights_only": True} | kwargs | {"_instantiator": None}
        model = super().load_from_checkpoint(*args, **kwargs)
        if (stored := model._loaded) and stored.probe:
            size = stored.data.preprocessing.size
            checked_probe(model.assembled, model.network, size, stored.probe, "The checkpoint")
        return model

    @property
    def classes(self) -> list[str]:
        return self._record.classes

    @cached_property
    def head(self) -> str:
        return head_of(self.network, self._record.preprocessing.size)

    def prepare_training(
        self, data: ScanDataModule, resumed: Checkpoint | None = None, start: Checkpoint | None = None
    ) -> None:
        """Builds what training on `data` needs. With `resumed` or `start`, no weights are downloaded."""
        size_for_network(data, self.architecture, self.record)
        data.held_out.clear()
        if self.hparams["flip_average"] is None:
            self.hparams["flip_average"] = mirrors(data.augmentations)
        if self.record:
            require_same_data(self.record, data.record, "This model")
        else:
            if resumed and self.hparams["locate"] is None:
                self.hparams["locate"] = resumed.settings["model.locate"]
            assembled = with_locator(self.architecture, data, self.hparams["locate"])
            self._build(assembled, data.record, blank=bool(resumed or start))
            if start:
                take_weights(self.network, self.architecture, data.record, start)
        data.gives_masks = self.hparams["locate"] = isinstance(self.network, LocatingNet)
        recipe, teacher = self.hparams, data.teacher_outputs
        self.loss = ClassificationLoss(
            recipe["loss"], data.class_counts, recipe["label_smoothing"], recipe["focal_gamma"]
        )
        if teacher and not self.distillation:
            weights = recipe["teacher_answers"], recipe["teacher_features"]
            self.distillation = Distillation(self.network, self.head, teacher.features.shape[1], *weights)
        self.settings = {f"model.{name}": value for name, value in self._recipe.items() if name != "network"}
        self.settings |= {"data.batch_size": data.batch_size, "finder": data.finder, **self.replacements}
        # Its width, not its path, as a teacher may move.
        self.settings["teacher"] = teacher and f"{teacher.features.shape[1]} features"
        if resumed:
            self._require_resumable(resumed)

    def configure_callbacks(self) -> list[Callback]:
        # Here, because callbacks such as pruning look for the network before `setup` is called.
        if self.trainer.state.fn != "fit":
            self._prepare_scoring()
            return []
        self.prepare_training(self._data)
        callbacks = [Resumption(), NormWarmup(), SyncedActivations(), DivergenceCheck()]
        if self.hparams["factors"]:
            callbacks.append(FactoredHead(self.classes))
        return callbacks

    def setup(self, stage: str) -> None:
        # Torch's global pruning cannot flatten channels-last weights.
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        if self.record and not any(isinstance(callback, ModelPruning) for callback in callbacks):
            # Before the optimiser exists: a fused one needs its state in its parameters' layout.
            with_fast_layout(self.network, self.trainer.strategy.root_device)
        self._seed = torch.initial_seed()

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return optimizer_config(parameters, self._recipe, self.replacements, self.trainer)

    def forward(self, images: Tensor) -> Tensor:
        """Logits for 8-bit images (N, H, W) or, with several sequences, (N, H, W, C)."""
        if torch.is_tensor(images) and images.is_floating_point():
            raise FibonetError("A Classifier takes uint8 images (N, H, W). Its `network` takes floats.")
        return self.network(as_input(images))

    def on_validation_start(self) -> None:
        # For its error, if neither training nor a checkpoint has built the network.
        _ = self._record

    on_test_start = on_predict_start = on_validation_start

    def on_train_epoch_start(self) -> None:
        self._temperature = None
        # So that dropout in a resumed run draws what it would have drawn in an unbroken one.
        torch.manual_seed(hash((self._seed + self.global_rank, self.current_epoch)))

    def training_step(self, batch: Batch) -> Tensor:
        images, targets, further = _unpacked(batch)
        if self.distillation and "teacher_features" in further:
            with self.distillation.observing(self.network) as features:
                logits, outlines = self._locate(images, further)
            taught = further["teacher_features"], further.get("teacher_answers")
            loss = self.distillation(self.loss(logits, targets), logits, features[0], *taught)
        else:
            logits, outlines = self._locate(images, further)
            loss = self.loss(logits, targets)
        if outlines is not None:
            loss = loss + outline_loss(outlines, further["masks"] / 255, further["has_mask"])
        self._log_mean("train/loss", self.train_loss, loss.detach(), torch.ones_like(targets))
        # The loss may be smoothed, weighted or a teacher's. This one compares with the validation loss.
        self._log_scores("train", logits.detach(), targets, self.train_cross_entropy, "cross_entropy")
        return loss

    def on_validation_epoch_start(self) -> None:
        self._validated = []

    def validation_step(self, batch: Batch) -> None:
        images, targets, further = _unpacked(batch)
        logits, outlines = self._locate(images, further)
        self._log_scores("val", logits, targets, self.val_loss)
        self._validated.append((targets, logits.float().softmax(dim=1)))
        if outlines is not None:
            found, true = outlines.sigmoid() > THRESHOLD, further["masks"] > 0
            dice = 2 * (found & true).sum((1, 2)) / (found.sum((1, 2)) + true.sum((1, 2))).clamp(min=1)
            self.val_dice.update(dice, true.flatten(1).any(1))

    def on_validation_epoch_end(self) -> None:
        if self.val_dice.weight > 0:
            self.log("val/dice", self.val_dice)
        # Not torchmetrics', which scores a class without validation scans as 0.
        targets, probabilities = (
            torch.cat(part).cpu().numpy() for part in zip(*self._validated, strict=True)
        )
        averages, _ = weighted_metrics(targets, probabilities, np.ones((len(targets), 1)))
        for name, key in (("balanced_accuracy", "balanced_accuracy"), ("auc", "auc_macro")):
            self.log(f"val/{name}", float(averages[key][0]), sync_dist=True)

    def test_step(self, batch: Batch) -> None:
        images, targets, _ = _unpacked(batch)
        self._log_scores("test", self._answer(images), targets, self.test_loss)

    def predict_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        """Probabilities, with a column for each of `classes`."""
        return self._answer(batch[0]).softmax(dim=1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        seconds = time.perf_counter() - self._started
        checkpoint.update(checkpoint_entries(self.assembled, self._record, self.settings, seconds))
        checkpoint["fibonet"]["temperature"] = self._temperature
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = self._recipe

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self._trainer
        if "fibonet" not in checkpoint:
            raise FibonetError("This is not a fibonet checkpoint. Give one that a Classifier was saved in.")
        stored = parse_checkpoint(checkpoint, Path(str((trainer and trainer.ckpt_path) or "The checkpoint")))
        self._loaded, self._temperature = stored, stored.temperature
        self._started = time.perf_counter() - stored.seconds
        if trainer and trainer.state.fn == "fit":
            self._require_resumable(stored)
            return
        # `load_from_checkpoint` has passed these to the constructor, with any of its caller's.
        given = () if trainer else checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY]
        for key, value in stored.settings.items():
            if key.startswith("model.") and (name := key.removeprefix("model.")) not in given:
                self.hparams[name] = value
        # A caller's own flip averaging must reach a checkpoint that is saved again.
        self.settings = dict(stored.settings)
        if self.hparams["flip_average"] is not None:
            self.settings["model.flip_average"] = self.hparams["flip_average"]
        if not _same_shape(self.record, stored.data) or self.assembled != stored.architecture:
            self.architecture = stored.architecture.without_locator
            self.hparams["network"] = as_plain(self.architecture)
            self._build(stored.architecture, stored.data, blank=True)
        self.record = stored.data
        # A student answers without the layer that learnt its teacher's features.
        self.distillation = None
        checkpoint["state_dict"] = {f"network.{name}": value for name, value in stored.weights.items()}
        if trainer:
            self._prepare_scoring()

    @property
    def _record(self) -> DataRecord:
        if self.record is None:
            raise FibonetError("This Classifier has no network yet. Fit it, or load a checkpoint.")
        return self.record

    @property
    def _recipe(self) -> dict[str, Any]:
        return {name: as_plain(value) for name, value in self.hparams.items() if not name.startswith("_")}

    @property
    def _data(self) -> ScanDataModule:
        if not isinstance(data := getattr(self.trainer, "datamodule", None), ScanDataModule):
            raise FibonetError(
                "A Classifier takes its scans from a ScanDataModule. Give one as `datamodule`."
            )
        return data

    def _build(self, assembled: Architecture, record: DataRecord, blank: bool) -> None:
        self.assembled, self.record = assembled, record
        size, channels = record.preprocessing.size, record.preprocessing.channels
        self.network = widened(assembled.assemble(len(record.classes), size, blank), size, channels)
        vars(self).pop("head", None)
        self.train_accuracy, self.val_accuracy, self.test_accuracy = (WeightedMean() for _ in range(3))
        self.train_loss, self.train_cross_entropy, self.val_loss, self.test_loss, self.val_dice = (
            WeightedMean() for _ in range(5)
        )

    def _prepare_scoring(self) -> None:
        """Without a record, a checkpoint is still to come. Loaders of the user's own are left alone."""
        data = getattr(self.trainer, "datamodule", None)
        if self.record and isinstance(data, ScanDataModule):
            stage = {"validate": "val", "test": "test", "predict": "predict"}[self.trainer.state.fn or ""]
            hold_out(data, self.record, stage)

    def _require_resumable(self, stored: Checkpoint) -> None:
        require_same_recipe(stored, self.architecture, self.settings)
        require_same_data(stored.data, self._record, stored.file)

    def _locate(self, images: Tensor, further: Mapping[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """The classes' logits and, where the batch has masks to compare them with, the outlines'."""
        if "masks" in further and isinstance(self.network, LocatingNet):
            return self.network.locate(as_input(images))
        return self(images), None

    def _answer(self, images: Tensor) -> Tensor:
        """The logits behind the probabilities of `fibonet predict`."""
        network = Mirrored(self.network) if self.hparams["flip_average"] else self.network
        return network(as_input(images)).float() / (self._temperature or 1.0)

    def _log_scores(
        self, part: str, logits: Tensor, targets: Tensor, mean: WeightedMean, loss_name: str = "loss"
    ) -> None:
        accuracy, has_class = getattr(self, f"{part}_accuracy"), targets != NO_CLASS
        self._log_mean(f"{part}/accuracy", accuracy, logits.argmax(dim=1) == targets, has_class, shown=True)
        losses = F.cross_entropy(logits.float(), targets, reduction="none", ignore_index=NO_CLASS)
        self._log_mean(f"{part}/{loss_name}", mean, losses, has_class)

    def _log_mean(
        self, name: str, mean: WeightedMean, values: Tensor, weights: Tensor, shown: bool = False
    ) -> None:
        mean.update(values, weights)
        self.log(name, mean, on_step=False, on_epoch=True, prog_bar=shown)


def _architecture(network: object) -> Architecture:
    """A checkpoint's hyperparameters hold the network as a config names it."""
    if isinstance(network, Mapping):
        return Architecture.from_config(network)
    if not isinstance(network, Architecture):
        raise FibonetError("Give `network` an Architecture, such as Fibonacci(), which builds the module.")
    return network


def _unpacked(batch: Batch) -> tuple[Tensor, Tensor, Mapping[str, Tensor]]:
    images, targets, *further = batch
    return images, targets, further[0] if further else {}


def _same_shape(ours: DataRecord | None, theirs: DataRecord) -> bool:
    return bool(ours and (ours.classes, ours.preprocessing) == (theirs.classes, theirs.preprocessing))


def _require_valid(recipe: Mapping[str, Any]) -> None:
    for name, choices in (("schedule", ScheduleName), ("loss", LossName), ("optimizer", OptimizerName)):
        if recipe[name] not in get_args(choices):
            raise FibonetError(f"model.{name} must be one of {', '.join(get_args(choices))}.")
    for name in ("lr", "weight_decay", "focal_gamma", "teacher_features"):
        if not recipe[name] >= 0:
            raise FibonetError(f"model.{name} must not be negative.")
    for name in ("warmup", "label_smoothing", "teacher_answers"):
        if not 0 <= recipe[name] <= 1:
            raise FibonetError(f"model.{name} must be from 0 to 1.")
