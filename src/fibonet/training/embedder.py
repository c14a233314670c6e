"""The LightningModule that turns scans into vectors, and the loop that fills the cache with them."""

import logging
from collections.abc import Sequence

import numpy as np
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from fibonet.data.grouping.similarity import Vectors
from fibonet.data.preprocessing import Pixels
from fibonet.features.extractor import Extractor, OrientedBatches, OrientedScan, VectorStore
from fibonet.training.loggers import interruptible, quiet_lightning

log = logging.getLogger(__name__)


class Embedder(LightningModule):
    """The extractor keeps its own device and precision, as `predict` uses it without Lightning."""

    def __init__(self, extractor: Extractor, store: VectorStore) -> None:
        super().__init__()
        self.extractor = extractor
        self.store = store

    def predict_step(self, batch: tuple[list[bytes], Pixels]) -> Vectors:
        ids, images = batch
        vectors = self.extractor.embed(images)
        self.store.add(ids, vectors)
        return vectors


def extract(extractor: Extractor, sights: Sequence[OrientedScan]) -> Vectors:
    """A row for each sight. Only those that the cache lacks are computed."""
    store, distinct = VectorStore(extractor.key), {sight.id: sight for sight in sights}
    found = store.find(distinct)
    if missing := [sight for own, sight in distinct.items() if own not in found]:
        log.info("%s: extracting %d images, with %d in the cache", extractor.name, len(missing), len(found))
        batches = OrientedBatches(extractor, missing)
        try:
            with quiet_lightning(), interruptible("Repeat the command to continue."):
                # Its own environment, or Lightning would join the other tasks of a SLURM job.
                trainer = Trainer(
                    accelerator="cpu", devices=1, barebones=True, plugins=[LightningEnvironment()]
                )
                trainer.predict(Embedder(extractor, store), iter(batches), return_predictions=False)
        finally:
            store.flush()
        batches.reader.require_all()
        found |= store.find([sight.id for sight in missing])
    return np.stack([found[sight.id] for sight in sights])
