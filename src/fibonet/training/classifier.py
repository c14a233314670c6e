"""The one LightningModule. It trains any network."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import ModelPruning
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from torchmetrics import MeanMetric, Metric
from torchmetrics.classification import MulticlassAccuracy

from fibonet.data.datamodule import ScanDataModule
from fibonet.errors import FibonetError
from fibonet.inference.checkpoint import checkpoint_entries
from fibonet.models import Architecture, Fibonacci
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.models.probing import head_of
from fibonet.training.losses import ClassificationLoss, Distillation, LossName
from fibonet.training.optimizers import Muon, ScheduleName, paper_factor, warmup_linear_factor

METRICS = ("train/loss", "train/accuracy", "val/loss", "val/accuracy", "train/cross_entropy")


@dataclass
class Recipe:
    """A network and how to train it.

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
    """

    network: Architecture = field(default_factory=Fibonacci)
    lr: float | None = None
    weight_decay: float = 0.05
    schedule: ScheduleName = "warmup_linear"
    warmup: float = 0.1
    loss: LossName = "plain"
    label_smoothing: float = 0.1
    focal_gamma: float = 2.0
    optimizer: Literal["auto", "muon", "adamw"] = "auto"
    flip_average: bool | None = None
    factors: bool = False
    teacher_answers: float = 0.5
    teacher_features: float = 3.0

    def __post_init__(self) -> None:
        fine_tuning_lr = self.network.fine_tuning_lr
        if self.lr is None:
            self.lr = fine_tuning_lr or 3e-3
        if self.optimizer == "auto":
            self.optimizer = "muon" if self.schedule == "warmup_linear" and not fine_tuning_lr else "adamw"
        for name in ("lr", "weight_decay", "focal_gamma", "teacher_features"):
            if not getattr(self, name) >= 0:
                raise FibonetError(f"model.{name} must not be negative.")
        for name in ("warmup", "label_smoothing", "teacher_answers"):
            if not 0 <= getattr(self, name) <= 1:
                raise FibonetError(f"model.{name} must be from 0 to 1.")


class Classifier(LightningModule):
    def __init__(self, recipe: Recipe, datamodule: ScanDataModule, started: float, resumed: bool) -> None:
        """`started` is when the run began, by `time.perf_counter`, had it never been interrupted."""
        super().__init__()
        self.started = started
        self.recipe = recipe
        self.data = datamodule.record
        self.settings = {f"model.{name}": value for name, value in vars(recipe).items() if name != "network"}
        self.settings["data.batch_size"] = datamodule.batch_size
        lesson = datamodule.lesson
        # Its width, not its path, as a teacher may move.
        self.settings["teacher"] = lesson and f"{lesson.features.shape[1]} features"
        class_counts = datamodule.class_counts
        classes = len(class_counts)
        self.network = recipe.network.assemble(classes, datamodule.preprocessing.size, blank=resumed)
        self.loss = ClassificationLoss(recipe.loss, class_counts, recipe.label_smoothing, recipe.focal_gamma)
        self.distillation = (
            Distillation(
                self.network,
                self.head,
                lesson.features.shape[1],
                recipe.teacher_answers,
                recipe.teacher_features,
            )
            if lesson
            else None
        )
        # Checking arguments would wait for the GPU at every step.
        self.train_accuracy = MulticlassAccuracy(classes, average="micro", validate_args=False)
        self.val_accuracy = self.train_accuracy.clone()
        self.train_loss = MeanMetric(nan_strategy="disable")
        self.train_cross_entropy = self.train_loss.clone()
        self.val_loss = self.train_loss.clone()

    @cached_property
    def head(self) -> str:
        return head_of(self.network, self.data.preprocessing.size)

    def setup(self, stage: str) -> None:
        # Torch's global pruning cannot flatten channels-last weights.
        if not any(isinstance(own, ModelPruning) for own in self.trainer.callbacks):  # type: ignore[attr-defined]
            # Before the optimiser exists: a fused one needs its state in its parameters' layout.
            with_fast_layout(self.network, self.trainer.strategy.root_device)
        self._seed = torch.initial_seed()

    def forward(self, images: Tensor) -> Tensor:
        return self.network(as_input(images))

    def on_train_epoch_start(self) -> None:
        # So that dropout in a resumed run draws what it would have drawn in an unbroken one.
        torch.manual_seed(hash((self._seed + self.global_rank, self.current_epoch)))

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        images, targets, *lesson = batch
        if self.distillation:
            logits, features = self.distillation.observe(self.network, as_input(images))
            loss = self.distillation(self.loss(logits, targets), logits, features, *lesson)
        else:
            logits = self(images)
            loss = self.loss(logits, targets)
        self.train_loss.update(loss.detach().expand(len(targets)))
        self.train_accuracy.update(logits.argmax(dim=1), targets)
        self._log_each_epoch("train", self.train_accuracy, self.train_loss)
        # The loss may be smoothed, weighted or a teacher's. This one compares with the validation loss.
        self.train_cross_entropy.update(F.cross_entropy(logits.detach().float(), targets, reduction="none"))
        self.log("train/cross_entropy", self.train_cross_entropy, on_step=False, on_epoch=True)
        return loss

    def on_train_epoch_end(self) -> None:
        if not self.trainer.callback_metrics["train/loss"].isfinite():
            raise FibonetError(f"The loss diverged in epoch {self.current_epoch + 1}. Lower --model.lr.")

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        images, targets = batch
        logits = self(images).float()
        self.val_loss.update(F.cross_entropy(logits, targets, reduction="none"))
        self.val_accuracy.update(logits.argmax(dim=1), targets)
        self._log_each_epoch("val", self.val_accuracy, self.val_loss)

    def _log_each_epoch(self, part: str, accuracy: Metric, loss: Metric) -> None:
        self.log(f"{part}/accuracy", accuracy, on_step=False, on_epoch=True, prog_bar=True)
        self.log(f"{part}/loss", loss, on_step=False, on_epoch=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        recipe = self.recipe
        assert recipe.lr is not None
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = (Muon if recipe.optimizer == "muon" else torch.optim.AdamW)(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            lr=recipe.lr,
            # In mixed precision a fused optimiser cannot be clipped, and gets its gradients still scaled.
            fused=not (self.trainer.gradient_clip_val or self.trainer.precision == "16-mixed"),
        )
        if recipe.schedule == "warmup_linear":
            steps = int(self.trainer.estimated_stepping_batches)
            scheduler = LambdaLR(optimizer, lambda step: warmup_linear_factor(step, steps, recipe.warmup))
            interval = "step"
        else:
            scheduler = LambdaLR(optimizer, paper_factor if recipe.schedule == "paper" else lambda _: 1.0)
            interval = "epoch"
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": interval}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        seconds = time.perf_counter() - self.started
        checkpoint.update(checkpoint_entries(self.recipe.network, self.data, self.settings, seconds))
