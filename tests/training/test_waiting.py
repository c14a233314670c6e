"""A training step never waits for its device.

The meta device stands in for a GPU. Its tensors have no values, so whatever needs one on the host shows.
"""

import sys

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fibonet import Classifier, ScanDataModule
from fibonet.data.augmentation import DEFAULT_AUGMENTATIONS, Augmentation
from fibonet.data.batches import TeacherOutputs
from fibonet.data.device_augmentation import DeviceAugmentation
from fibonet.models import Fibonacci
from fibonet.runs.folder import RunFolder
from fibonet.training.means import WeightedMean
from fibonet.training.recording import CheckpointKeeper, EpochProgress, History

aten, META = torch.ops.aten, torch.device("meta")


class Waits(TorchDispatchMode):
    """Notes each copy from the host that blocks. Reading a value raises an error, once it is `watching`."""

    def __init__(self):
        super().__init__()
        self.watching, self.copies = False, []

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not self.watching:
            return with_made_up_values(operation, args, kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        if operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
            assert all(index is None or index.dtype != torch.bool for index in args[1]), "A mask as index"
        result = operation(*args, **kwargs)
        reaches_device = any(torch.is_tensor(leaf) and leaf.is_meta for leaf in tree_leaves(result))
        # A kernel takes a single number as an argument, with no copy.
        is_copy = operation.overloadpacket in (aten._to_copy, aten.copy_)
        from_host = any(tensor.is_cpu and (tensor.ndim or is_copy) for tensor in tensors)
        if reaches_device and from_host and not kwargs.get("non_blocking"):
            self.copies.append(operation)
        return result


def with_made_up_values(operation, args, kwargs):
    """Before and after the steps, training may read from its device."""
    if args and torch.is_tensor(args[0]) and args[0].is_meta:
        if operation.overloadpacket in (aten._local_scalar_dense, aten.equal):
            return operation.overloadpacket is aten.equal
        if operation.overloadpacket is aten._to_copy and kwargs.get("device") == torch.device("cpu"):
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
    return operation(*args, **kwargs)


class Literals(TorchFunctionMode):
    """`torch.tensor(1.0, device=...)` copies too, but on the meta device it dispatches nothing."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, _, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        is_literal = function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        if self.waits.watching and is_literal and result.is_meta and result is not args[0]:
            self.waits.copies.append(function)
        return result


class MetaAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class Done(Exception):
    pass


class Watch(Callback):
    """From the end of the first step, which sets things up, to the start of the third."""

    def __init__(self, waits):
        self.waits = waits

    def on_train_batch_start(self, trainer, module, batch, number):
        if number == 2:
            self.waits.watching = False
            raise Done

    def on_train_batch_end(self, *_):
        self.waits.watching = True


@pytest.fixture
def waits(monkeypatch):
    # As on CUDA, which has the fused optimiser and pinned memory.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    for module in ("device_batches", "device_augmentation"):
        monkeypatch.setattr(
            f"fibonet.data.{module}.sent",
            lambda values, to: torch.as_tensor(values).to(to, non_blocking=True),
        )
    return Waits()


@pytest.mark.parametrize(
    ("recipe", "on_device", "taught", "clipping"),
    [
        ({"factors": True}, True, False, None),
        ({"optimizer": "adamw", "loss": "focal", "locate": False}, False, True, 1.0),
    ],
)
def test_a_training_step_never_waits(phantoms, tmp_path, waits, recipe, on_device, taught, clipping):
    data = ScanDataModule(phantoms, image_size=32, batch_size=8, on_device=on_device)
    if taught:
        rows = np.array(data.split.rows("train"))
        data.teacher_outputs = TeacherOutputs(rows, *np.ones((2, len(rows), 4), np.float32))
    run = RunFolder(tmp_path)
    trainer = Trainer(
        strategy=SingleDeviceStrategy(META, MetaAccelerator()),
        callbacks=[Watch(waits), EpochProgress(), History(run.history), CheckpointKeeper(run, "accuracy")],
        gradient_clip_val=clipping,
        max_epochs=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with waits, Literals(waits), pytest.raises(Done):
        trainer.fit(Classifier(Fibonacci(blocks=6, light=True), **recipe), datamodule=data)
    assert trainer.global_step == 2
    assert waits.copies == []


def test_varying_the_sequences_never_waits(waits):
    augment, waits.watching = DeviceAugmentation(Augmentation(DEFAULT_AUGMENTATIONS, 32)), True
    with waits, Literals(waits):
        images, _ = augment(torch.empty(4, 32, 32, 3, dtype=torch.uint8, device=META), None, seed=0)
    assert (images.shape, images.device, waits.copies) == ((4, 32, 32, 3), META, [])


@pytest.mark.parametrize(
    "wait",
    [
        lambda values: values.sum().item(),
        lambda values: bool(values.any()),
        lambda values: values[values > 0],
        lambda values: values.cpu(),
        lambda values: values.unique(),
        lambda values: values[torch.arange(2)],
        lambda values: torch.ones(2).to(META),
        lambda values: torch.as_tensor(1.0, device=META),
    ],
)
def test_each_kind_of_wait_would_show(waits, wait):
    values, waits.watching = torch.ones(2, device=META), True
    with waits, Literals(waits), pytest.raises((RuntimeError, AssertionError)):
        wait(values)
        assert waits.copies == []


def test_a_mean_leaves_out_what_has_no_weight():
    mean = WeightedMean()
    mean.update(torch.tensor([1.0, 0.0, 2.0]), torch.tensor([True, False, True]))
    mean.update(torch.tensor(4.0), torch.ones(2))
    assert mean.compute() == (1 + 2 + 4 + 4) / 4
