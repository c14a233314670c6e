"""A network's checkpoint as a Predictor."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import cast

import torch
from torch import Tensor, nn

from fibonet.data.outlines import TumourMap
from fibonet.data.preprocessing import Pixels
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import Logits, calibrated
from fibonet.inference.checkpoint import Checkpoint
from fibonet.inference.scans import ScanPredictor
from fibonet.inference.slices import batches
from fibonet.models.architecture import as_input, batch_size_for, with_fast_layout
from fibonet.models.locator import LocatingNet
from fibonet.models.probing import checked_probe
from fibonet.models.widening import widened
from fibonet.readers.reading import map_ahead
from fibonet.runs.predictions import Probabilities

_THREAD_COUNT = threading.RLock()


class Mirrored(nn.Module):
    """The mean of a network's logits for an image and for its mirror image."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return (self.network(images) + self.network(images.flip(-1))) / 2

    def locate(self, images: Tensor) -> tuple[Tensor, Tensor]:
        assert isinstance(self.network, LocatingNet)
        (logits, outlines), (others, mirrored) = map(self.network.locate, (images, images.flip(-1)))
        return (logits + others) / 2, (outlines + mirrored.flip(-1)) / 2


class NetworkPredictor(ScanPredictor):
    """Computes in float32, whatever precision trained it, so that machines agree on a scan.

    Attributes:
        model: What answers: `network`, with flip averaging if the run has it.
        probe: As in `Checkpoint`, but from the class that is imported now.
    """

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint = checkpoint
        self.data = checkpoint.data
        self.device = device
        size = self.preprocessing.size
        with torch.random.fork_rng(devices=[]):
            network = checkpoint.architecture.assemble(len(self.classes), size, blank=True)
        network = widened(network, size, self.preprocessing.channels)
        try:
            network.load_state_dict(checkpoint.weights)
        except RuntimeError as error:
            raise FibonetError(
                f"{checkpoint.file}: the weights do not fit its network. Use another."
            ) from error
        self.probe = checked_probe(
            checkpoint.architecture, network, self.preprocessing.size, checkpoint.probe, checkpoint.file
        )
        self.network = with_fast_layout(network, device).eval()
        self.model = Mirrored(self.network) if checkpoint.settings["model.flip_average"] else self.network

    @property
    def is_calibrated(self) -> bool:
        return self.checkpoint.temperature is not None

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        return calibrated(self.logits(images), self.checkpoint.temperature or 1.0)

    @property
    def locates(self) -> bool:
        return isinstance(self.network, LocatingNet)

    def locate_images(self, images: Iterable[Pixels]) -> Iterator[tuple[Probabilities, TumourMap]]:
        for logits, outlines in self._in_batches(cast(LocatingNet, self.model).locate, images):
            yield (
                calibrated(logits, self.checkpoint.temperature or 1.0),
                torch.from_numpy(outlines).sigmoid().numpy(),
            )

    def logits(self, images: Iterable[Pixels]) -> Logits:
        results = self._in_batches(lambda batch: (self.model(batch),), images)
        return self._concatenated(logits for (logits,) in results)

    def _in_batches(
        self, network: Callable[[Tensor], tuple[Tensor, ...]], images: Iterable[Pixels]
    ) -> Iterator[list[Logits]]:
        def forward(batch: Pixels) -> list[Logits]:
            # A new thread takes up torch's thread count only when it asks for it.
            torch.get_num_threads()
            with torch.inference_mode():
                outputs = network(as_input(torch.from_numpy(batch).to(self.device)))
            if not outputs[0].isfinite().all():
                file = self.checkpoint.file
                raise FibonetError(f"{file} has diverged weights. Train with a lower --model.lr.")
            return [output.cpu().numpy() for output in outputs]

        remaining = batches(images, batch_size_for(self.data.preprocessing.size, self.device))
        first = list(islice(remaining, 2))
        if self.device.type == "cpu" and len(first) > 1:
            # A batch for each thread. Threads that share one would wait for whichever is decoding files.
            with _one_thread_an_operation() as threads:
                yield from map_ahead(forward, chain(first, remaining), threads)
        else:
            yield from map(forward, chain(first, remaining))


@contextmanager
def _one_thread_an_operation() -> Iterator[int]:
    """Yields the number of threads that torch had, and gets back."""
    with _THREAD_COUNT:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield threads
        finally:
            torch.set_num_threads(threads)
