"""The interface of every trained model, and loading a run as one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fibonet.data.preprocessing import Pixels
from fibonet.data.reading import Reader
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.runs.folder import find_checkpoint
from fibonet.training.checkpoint import Checkpoint, read_checkpoint
from fibonet.training.hardware import keep_freed_memory, pick_device

Probabilities = NDArray[np.float32]
_BATCH_PIXELS = 32 * 128 * 128


class Predictor(ABC):
    """Inputs in, class probabilities out: one row an input, one column for each of `classes`."""

    data: DataRecord

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @abstractmethod
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        """For images that `data.preprocessing` has prepared."""

    def predict_files(self, files: Sequence[str | os.PathLike[str]]) -> Probabilities:
        reader = Reader([Path(file) for file in files], self.data.preprocessing.image, "Predicting")
        probabilities = self.predict_images(image for _, image in reader)
        reader.require_all()
        return probabilities


class NetworkPredictor(Predictor):
    """Computes in float32, whatever precision trained it, so that machines agree on a scan."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        keep_freed_memory()
        self.checkpoint = checkpoint
        self.data = checkpoint.data
        self.device = device
        with torch.random.fork_rng(devices=[]):
            network = checkpoint.architecture.build(len(self.classes))
        try:
            network.load_state_dict(checkpoint.weights)
        except RuntimeError as error:
            raise FibonetError(
                f"{checkpoint.file}: the weights do not fit its network. Use another."
            ) from error
        self.network = with_fast_layout(network, device).eval()

    @torch.inference_mode()
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        # Batches that stay in the CPU's caches; a GPU wants larger ones.
        pixels = _BATCH_PIXELS * (1 if self.device.type == "cpu" else 8)
        results = [np.empty((0, len(self.classes)), np.float32)]
        for batch in _batches(iter(images), max(1, pixels // self.data.preprocessing.size**2)):
            logits = self.network(as_input(torch.from_numpy(batch).to(self.device)))
            results.append(logits.softmax(dim=1).cpu().numpy())
        probabilities = np.concatenate(results)
        if not np.isfinite(probabilities).all():
            raise FibonetError(f"{self.checkpoint.file} has diverged weights. Train with a lower --model.lr.")
        return probabilities


def load_predictor(run: str | os.PathLike[str], accelerator: str = "auto") -> NetworkPredictor:
    """A run folder or a checkpoint, ready to predict on the GPU if there is one."""
    return NetworkPredictor(read_checkpoint(find_checkpoint(Path(run))), pick_device(accelerator))


def _batches(images: Iterator[Pixels], size: int) -> Iterator[Pixels]:
    while batch := list(islice(images, size)):
        yield np.stack(batch)
