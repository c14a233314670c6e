"""Predictors that take the vectors of extractors."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.familiarity import traits
from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.similarity import Vectors
from fibonet.errors import FibonetError
from fibonet.features.extractor import Extractor, OrientedBatches, OrientedScan, VectorStore, oriented_scans
from fibonet.inference.predictor import Readings, ScanPredictor
from fibonet.readers.reading import Reader, describe_unreadable
from fibonet.runs.predictions import Probabilities

_SCANS_AT_ONCE = 4096


class VectorPredictor(ScanPredictor):
    """It uses the vectors that the cache has, and adds none: new scans leave no trace."""

    extractors: Sequence[Extractor]

    @abstractmethod
    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        """For each extractor's vectors, by its key."""

    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities:
        return np.concatenate([self.predict_vectors(own) for own in self.vectors_of(cohort, rows)])

    def predict_readable(self, files: Sequence[Path]) -> Readings:
        reader = Reader(
            files,
            lambda own: (content_digest(own), traits(self.preprocessing.image(own))),
            "Reading",
            self.preprocessing.version,
        )
        read = [(OrientedScan(files[index], digest), own) for index, (digest, own) in reader]
        results = [
            self.predict_vectors(own) for own in self._vectors([own for own, _ in read], reader.failures)
        ]
        probabilities = np.concatenate([np.empty((0, len(self.classes)), np.float32), *results])
        return Readings(
            probabilities, [own for sight, own in read if sight.file not in reader.failures], reader.failures
        )

    def vectors_of(self, cohort: Cohort, rows: Sequence[int]) -> Iterator[dict[str, Vectors]]:
        failures: dict[Path, str] = {}
        yield from self._vectors(oriented_scans(cohort, rows), failures)
        if failures:
            raise FibonetError(describe_unreadable(failures))

    def _vectors(
        self, sights: Sequence[OrientedScan], failures: dict[Path, str]
    ) -> Iterator[dict[str, Vectors]]:
        """Block by block. Files that cannot be read are left out, and added to `failures`."""
        for block in batched(sights, _SCANS_AT_ONCE, strict=False):
            found = {}
            for extractor in self.extractors:
                own = found[extractor.key] = VectorStore(extractor.key).find([sight.id for sight in block])
                batches = OrientedBatches(extractor, [sight for sight in block if sight.id not in own])
                for ids, images in batches:
                    own.update(zip(ids, extractor.embed(images), strict=True))
                failures |= batches.reader.failures
            if ids := [sight.id for sight in block if sight.file not in failures]:
                yield {key: np.stack([own[one] for one in ids]) for key, own in found.items()}
