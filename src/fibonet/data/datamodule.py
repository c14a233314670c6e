"""The one LightningDataModule."""

import logging
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from fibonet.data.augmentation import DEFAULT_AUGMENTATIONS, Augmentation
from fibonet.data.batches import NO_CLASS, ScanBatches, SequentialOrders, ShuffledOrders, TeacherOutputs
from fibonet.data.cohort import CachedScans, Cohort
from fibonet.data.context import training_context
from fibonet.data.device_augmentation import DeviceAugmentation, unsupported
from fibonet.data.device_batches import DeviceBatches
from fibonet.data.grouping import previews
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.slicing import SliceRule
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import DEFAULT_SIZE, Preprocessing
from fibonet.data.record import DataRecord
from fibonet.data.sequences import KeptSequences, kept_sequences, sequence_names, sequence_notes
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import Split, SplitMethod
from fibonet.data.tumour_masks import FramedMasks
from fibonet.errors import FibonetError
from fibonet.plain import as_plain
from fibonet.readers.reading import usable_cores

__all__ = ["ScanDataModule"]

log = logging.getLogger(__name__)

_OF_COHORT = ("cohort", "split", "record", "targets", "masks")


class HeldOut(NamedTuple):
    """The rows to score, and a model's class number for every scan."""

    rows: list[int]
    targets: NDArray[np.int64]


class ScanDataModule(LightningDataModule):
    """Scans, grouped and split.

    Args:
        root: A folder of scans, a table of their labels, or a zip archive of either.
        name: The set to fetch when there is no root: brain-4, brain-15, brain-44, br35h, brain-2-small
            or phantoms. brain-15 also merges the sequences of the 44 folders.
        table: A CSV, TSV, JSON Lines or Excel file that labels the scans or patients in the root. By default
            one is looked for there; `none` takes the class folders.
        label_column: The table's column of labels, or its columns of 0 and 1 with commas between them.
        split: `grouped` keeps related scans together, and keeps your own test folder. `random` is the
            papers' split, which inflates scores. `given` keeps the 4-class set's own test folder.
            `sites` trains one model for each site, which is left out and tests it.
        split_seed: Seed of the split, apart from training's.
        split_file: The `split.csv` of an earlier run, to use in place of a new split.
        val_fraction: Share of each class for validation.
        test_fraction: Share of each class for the test. With both at 0, every scan is trained on.
        folds: Cross-validate: train this many models, each tested on another part of the data.
        fold: Train only this one of the folds or sites, counted from 1.
        repeats: Repeat the split, or the folds, with the following seeds.
        patient_pattern: A regular expression that finds the patient in a file name.
        patient_folders: Whether the subfolders of a class are patients. By default they are, unless
            their names say otherwise.
        site_pattern: A regular expression that finds the site, such as a hospital, in a scan's path.
        sequences: The sequences of a study that are stacked as channels, as in `t1,t1ce,t2,flair`. For
            pictures, any of `red,green,blue`, or `grey`. By default, channels that differ are kept.
        slices: Which slices of a volume to use. `tumour` takes those that its mask marks, and without a mask
            the central ones.
        central_share: The share of a volume's slices that are central, not counting blank ones.
        healthy: The class or classes without a tumour, for the locator. By default their masks or names tell.
        image_size: Side of the square that a model sees, from 32 to 1024. By default 128, or the network's.
        crop: Crop each scan to the head before resizing it.
        batch_size: Images in a training step, over all devices.
        augmentations: albumentations transforms, each a `name` and its arguments.
        num_workers: Loader processes. By default none on the CPU, and up to 8 with CUDA.
        on_device: Hold the training scans on the training device, and cut and augment the batches there.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        name: str | None = None,
        split: SplitMethod = "grouped",
        split_seed: int = 0,
        split_file: str | Path | None = None,
        val_fraction: float = 0.2,
        test_fraction: float = 0.2,
        patient_pattern: str | None = None,
        patient_folders: bool | None = None,
        image_size: int | None = None,
        crop: bool = False,
        batch_size: int = 32,
        augmentations: list[dict[str, Any]] = DEFAULT_AUGMENTATIONS,
        num_workers: int | None = None,
        folds: int | None = None,
        fold: int | None = None,
        repeats: int = 1,
        slices: SliceRule = "tumour",
        central_share: float = 0.4,
        healthy: list[str] | str | None = None,
        table: str | Path | None = None,
        label_column: str | None = None,
        site_pattern: str | None = None,
        sequences: list[str] | str | None = None,
        on_device: bool = False,
    ) -> None:
        super().__init__()
        root, split_file, table = (str(path) if path else None for path in (root, split_file, table))
        self.save_hyperparameters()
        self.hparams.update(as_plain(self.hparams))
        if batch_size < 2:
            raise FibonetError("data.batch_size must be at least 2, for batch norm.")
        if (num_workers or 0) < 0:
            raise FibonetError("data.num_workers must not be negative.")
        healthy = [healthy] if isinstance(healthy, str) else healthy
        self.source = Source(
            root,
            name,
            patient_pattern,
            patient_folders,
            slices,
            central_share,
            healthy=healthy,
            table=table,
            label_column=label_column,
            site_pattern=site_pattern,
            sequences=sequence_names(sequences),
        )
        self.image_size, self.crop = image_size, crop
        self._preprocessing = Preprocessing(DEFAULT_SIZE if image_size is None else image_size, crop=crop)
        # Until a trained model asks for its own, the sequences are those that the scans have.
        self._finds_sequences = True
        # For a new model, whatever one that was scored has made it adopt.
        self.version = self._preprocessing.version
        self.grouping = previews.VERSION
        self.plan = SplitPlan(
            split, split_seed, split_file, val_fraction, test_fraction, folds, fold, repeats
        )
        self.batch_size = batch_size
        self.augmentations = augmentations
        self.num_workers = num_workers
        self.on_device = on_device
        self.teacher_outputs: TeacherOutputs | None = None
        # Set by a model that locates the tumour.
        self.gives_masks = False
        # What tells one finder from another, once one has added to the masks.
        self.finder: str | None = None
        self.held_out: dict[str, HeldOut] = {}
        self._first_epoch = 0
        # So that a wrong transform shows before any scan is read.
        self._augmentation()

    def adopt(self, preprocessing: Preprocessing) -> None:
        """Read the scans as a trained model needs them. A change forgets the split that was drawn."""
        self._read_with(preprocessing, finds_sequences=False)

    def adopt_size(self, size: int) -> None:
        """Read the scans by its own settings, for a new model."""
        self._read_with(Preprocessing(size, self.version, self.crop), finds_sequences=True)

    def adopt_version(self, version: int, grouping: int) -> None:
        """Read and group the scans as an earlier run did."""
        self.version, self.grouping = version, grouping
        self._read_with(replace(self._preprocessing, version=version), self._finds_sequences)

    @property
    def preprocessing(self) -> Preprocessing:
        if self._finds_sequences:
            return replace(self._preprocessing, sequences=self._sequences.names)
        return self._preprocessing

    @cached_property
    def cohort(self) -> Cohort:
        return Cohort(self._as_read, self.preprocessing, self.grouping)

    @property
    def notes(self) -> list[str]:
        """What a user should know of the scans and their split."""
        found = self._sequences.notes if self._finds_sequences else []
        return [*self.manifest.notes, *found, *sequence_notes(self.cohort), *self.split.notes]

    @property
    def manifest(self) -> Manifest:
        return self.cohort.manifest

    @property
    def scans(self) -> CachedScans:
        return self.cohort.scans

    @cached_property
    def split(self) -> Split:
        if self.plan.is_series:
            raise FibonetError("A Trainer fits one model. Choose one `fold`, and leave out `repeats`.")
        return self.plan.draw(self.cohort)

    @cached_property
    def record(self) -> DataRecord:
        return DataRecord.of(self.source, self.cohort, self.split)

    @cached_property
    def targets(self) -> NDArray[np.int64]:
        return class_numbers(self.manifest, self.manifest.classes)

    @cached_property
    def masks(self) -> FramedMasks:
        """Of the training and validation scans. A finder adds to them."""
        masks = FramedMasks.of(self.cohort, self.split.rows("train", "val"), self.record.healthy)
        masks.add_empty(self._empty_slices())
        return masks

    @property
    def class_counts(self) -> list[int]:
        """Training images of each class."""
        return np.bincount(self.targets[self.split.rows("train")]).tolist()

    @property
    def predict_paths(self) -> list[str]:
        """The scans of `predict_dataloader`, in its order."""
        return [self.manifest.scans[row].path for row in self._held_out("predict").rows]

    def prepare_data(self) -> None:
        """Fetches or unpacks the scans, and decodes them into the cache."""
        _ = self.scans

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._first_epoch = 0
            _ = self.split

    def train_dataloader(self) -> DataLoader[Any]:
        rows, augmentation = self.split.rows("train"), self._augmentation()
        # A teacher has no answers for them.
        empty = self._empty_slices() if self.gives_masks and not self.teacher_outputs else []
        targets = self.targets.copy()
        targets[empty] = NO_CLASS
        orders = ShuffledOrders(
            np.array(rows),
            self.batch_size,
            seed=torch.initial_seed(),
            current_epoch=self._current_epoch,
            rank=self.trainer.global_rank if self.trainer else 0,
            devices=self.trainer.world_size if self.trainer else 1,
            others=empty,
        )
        masks = self.masks if self.gives_masks else None
        batches = ScanBatches(self.scans, targets, len(rows), augmentation, self.teacher_outputs, masks)
        if self.on_device and (obstacle := unsupported(self.augmentations)):
            log.info("data.on_device has no effect, as only albumentations has %s.", obstacle)
        elif self.on_device:
            stand_in = DeviceAugmentation(augmentation) if augmentation else None
            on_device = DeviceBatches(batches, np.array([*rows, *empty]), self._device, stand_in)
            return self._loader(on_device, orders, workers=0)
        workers = self.num_workers
        if workers is None:
            workers = min(8, (usable_cores() - 1) // orders.devices) if self._on_cuda and augmentation else 0
        return self._loader(batches, orders, workers)

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        return self._held_out_loader("val") if self._held_out("val").rows else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._held_out_loader("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test set or, for a model that was trained on other data, every scan."""
        return self._held_out_loader("predict")

    def state_dict(self) -> dict[str, Any]:
        return {"first_epoch": self._current_epoch() + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_epoch = state_dict["first_epoch"]

    @cached_property
    def _as_read(self) -> Manifest:
        return self.source.load()

    @cached_property
    def _sequences(self) -> KeptSequences:
        return kept_sequences(self._as_read, self.source.sequences, self.source.version)

    def _read_with(self, preprocessing: Preprocessing, finds_sequences: bool) -> None:
        if preprocessing.version != self.source.version:
            self.source = replace(self.source, version=preprocessing.version)
            self._forget("_as_read", "_sequences", *_OF_COHORT)
        self._preprocessing, self._finds_sequences = preprocessing, finds_sequences
        if "cohort" in vars(self) and self.cohort.preprocessing != self.preprocessing:
            self._forget(*_OF_COHORT)

    def _empty_slices(self) -> list[int]:
        """The context slices of the training patients that are known to show no tumour."""
        scans, healthy = self.manifest.scans, self.record.healthy
        rows = training_context(self.cohort, self.split)
        return [row for row in rows if scans[row].marked is False or scans[row].label in healthy]

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def _augmentation(self) -> Augmentation | None:
        return Augmentation(self.augmentations, self._preprocessing.size) if self.augmentations else None

    def _held_out(self, part: str) -> HeldOut:
        if part in self.held_out:
            return self.held_out[part]
        return HeldOut(self.split.rows("val" if part == "val" else "test"), self.targets)

    def _held_out_loader(self, part: str) -> DataLoader[Any]:
        rows, targets = self._held_out(part)
        orders = SequentialOrders(np.array(rows), max(self.batch_size, 32))
        masks = self.masks if self.gives_masks and part == "val" and part not in self.held_out else None
        return self._loader(ScanBatches(self.scans, targets, len(rows), masks=masks), orders, workers=0)

    def _current_epoch(self) -> int:
        # On resuming, workers ask for batches before the trainer has restored its own count.
        return max(self._first_epoch, self.trainer.current_epoch if self.trainer else 0)

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    @property
    def _on_cuda(self) -> bool:
        return self._device.type == "cuda"

    def _loader(self, batches: Dataset[Any], orders: Any, workers: int) -> DataLoader[Any]:
        return DataLoader(
            batches,
            batch_size=None,
            sampler=orders,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context=_worker_context() if workers else None,
            pin_memory=self._on_cuda and isinstance(batches, ScanBatches),
            # Its own generator, or each new iterator would shift the stream that dropout draws from.
            generator=torch.Generator(),
        )


def class_numbers(manifest: Manifest, classes: list[str]) -> NDArray[np.int64]:
    """Each scan's place among `classes`; -1 for a label that is none of them."""
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(scan.label, -1) for scan in manifest.scans], np.int64)


def _worker_context() -> Any:
    """Python's default ways import the user's script again, which fails unless it has a `__main__` guard."""
    if sys.platform == "linux":
        return "fork"
    from joblib.externals.loky.backend import get_context

    return get_context("loky")
