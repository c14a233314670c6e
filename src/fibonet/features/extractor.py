"""What turns scans into vectors, and the turned and flipped views that it may be shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.data.reading import Reader
from fibonet.data.similarity import Vectors

VIEWS = 8


class Extractor(ABC):
    """`key` changes with whatever changes a vector: the weights, the preprocessing and the precision."""

    name: str
    key: str
    preprocessing: Preprocessing
    batch_size: int
    parameters: int = 0

    @abstractmethod
    def embed(self, images: Pixels) -> Vectors: ...

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Writes what it needs to work without a download. Returns its description, in plain values."""

    def release(self) -> None:  # noqa: B027
        """Free what can be loaded again."""


class Sight(NamedTuple):
    """A scan in one of `VIEWS` orientations, of which 0 is the original."""

    file: Path
    digest: bytes
    view: int = 0

    @property
    def id(self) -> bytes:
        return self.digest + bytes([self.view])


def sights_of(cohort: Cohort, rows: Sequence[int]) -> list[Sight]:
    manifest = cohort.manifest
    return [Sight(manifest.folder / manifest.scans[row].path, cohort.scans.digests[row]) for row in rows]


def with_copies(sights: Sequence[Sight], copies: int) -> list[Sight]:
    """Each scan, followed by `copies` of its other views. Its content picks them, so all runs pick alike."""
    return [
        sight._replace(view=view)
        for sight in sights
        for view in (0, *sorted(range(1, VIEWS), key=sight.digest.__getitem__)[:copies])
    ]


class SightBatches:
    """Yields the ids and the images of batches. `reader.failures` has the files that were unreadable."""

    def __init__(self, extractor: Extractor, sights: Sequence[Sight]) -> None:
        self._size = extractor.batch_size
        self._by_file: dict[Path, list[Sight]] = {}
        for sight in sights:
            self._by_file.setdefault(sight.file, []).append(sight)
        preprocessing = extractor.preprocessing
        self.reader = Reader(list(self._by_file), preprocessing.image, extractor.name, preprocessing.version)

    def __iter__(self) -> Iterator[tuple[list[bytes], Pixels]]:
        views = (
            (sight.id, np.rot90(image[:, ::-1] if sight.view >= 4 else image, sight.view))
            for index, image in self.reader
            for sight in self._by_file[self.reader.paths[index]]
        )
        for batch in batched(views, self._size, strict=False):
            yield [own for own, _ in batch], np.stack([image for _, image in batch])
