"""A network's checkpoint as a Predictor."""

from collections.abc import Iterable

import numpy as np
import torch

from fibonet.data.preprocessing import Pixels
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import Logits, calibrated
from fibonet.inference.predictor import Predictor, batches
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.runs.predictions import Probabilities
from fibonet.training.checkpoint import Checkpoint
from fibonet.training.hardware import keep_freed_memory

_BATCH_PIXELS = 32 * 128 * 128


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

    @property
    def is_calibrated(self) -> bool:
        return self.checkpoint.temperature is not None

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        return calibrated(self.logits(images), self.checkpoint.temperature or 1.0)

    @torch.inference_mode()
    def logits(self, images: Iterable[Pixels]) -> Logits:
        # Batches that stay in the CPU's caches; a GPU wants larger ones.
        pixels = _BATCH_PIXELS * (1 if self.device.type == "cpu" else 8)
        results = [np.empty((0, len(self.classes)), np.float32)]
        for batch in batches(images, max(1, pixels // self.data.preprocessing.size**2)):
            results.append(self.network(as_input(torch.from_numpy(batch).to(self.device))).cpu().numpy())
        logits = np.concatenate(results)
        if not np.isfinite(logits).all():
            raise FibonetError(f"{self.checkpoint.file} has diverged weights. Train with a lower --model.lr.")
        return logits
