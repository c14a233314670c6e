"""Predictors that take preprocessed images."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from fibonet.data.familiarity import traits
from fibonet.data.preprocessing import Pixels
from fibonet.data.reading import Reader
from fibonet.inference.slices import Readings, SlicePredictor
from fibonet.runs.predictions import Probabilities


class ImagePredictor(SlicePredictor):
    @abstractmethod
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        """For images that `preprocessing` has prepared."""

    def predict_readable(self, files: Sequence[Path]) -> Readings:
        reader, found = Reader(files, self.preprocessing.image, "Predicting", self.preprocessing.version), []

        def images() -> Iterator[Pixels]:
            for _, image in reader:
                found.append(traits(image))
                yield image

        return Readings(self.predict_images(images()), found, reader.failures)


def batches(images: Iterable[Pixels], size: int) -> Iterator[Pixels]:
    return map(np.stack, batched(images, size, strict=False))
