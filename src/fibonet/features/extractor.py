"""What turns scans into vectors, the turned and flipped scans that it may be shown, and its cache."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.readers.reading import Reader
from fibonet.storage import cache_folder, replacing

_ID = "V17"
# What a killed run can lose.
_SECONDS_A_FILE = 10
_MOST_BYTES_A_FILE = 2**26
VIEWS = 8


class VectorStore:
    """Files are only ever added, and named by their checksum. So runs can share one, and damage shows."""

    def __init__(self, key: str) -> None:
        self.folder = cache_folder("features") / key
        self._ids: list[bytes] = []
        self._vectors: list[Vectors] = []
        self._written = time.monotonic()

    def find(self, ids: Collection[bytes]) -> dict[bytes, Vectors]:
        """Those of `ids` that are stored."""
        wanted = set(ids)
        found: dict[bytes, Vectors] = {}
        for file, records in self._files():
            rows = [row for row, own in enumerate(records["id"].tolist()) if own in wanted]
            if rows and _checksum(records) == file.stem:
                found |= dict(zip(records["id"][rows].tolist(), records["vector"][rows], strict=True))
                wanted -= found.keys()
        return found

    def add(self, ids: Sequence[bytes], vectors: Vectors) -> None:
        self._ids += ids
        self._vectors.append(vectors)
        is_large = len(self._ids) * vectors[0].nbytes > _MOST_BYTES_A_FILE
        if is_large or time.monotonic() - self._written > _SECONDS_A_FILE:
            self.flush()

    def flush(self) -> None:
        if self._ids:
            vectors = np.concatenate(self._vectors)
            records = np.empty(len(vectors), [("id", _ID), ("vector", vectors.dtype, vectors.shape[1:])])
            records["id"], records["vector"] = self._ids, vectors
            with replacing(self.folder / f"{_checksum(records)}.npy") as draft, draft.open("wb") as file:
                np.save(file, records)
        self._ids, self._vectors, self._written = [], [], time.monotonic()

    def _files(self) -> Iterator[tuple[Path, NDArray[np.void]]]:
        for file in sorted(self.folder.glob("*.npy")):
            with suppress(ValueError, EOFError, FileNotFoundError):
                yield file, np.asarray(np.lib.format.open_memmap(file, "r"))


def _checksum(records: NDArray[np.void]) -> str:
    return hashlib.sha256(records.view(np.uint8).data).hexdigest()[:32]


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


class OrientedScan(NamedTuple):
    """A scan in one of `VIEWS` orientations, of which 0 is the original."""

    file: Path
    digest: bytes
    view: int = 0

    @property
    def id(self) -> bytes:
        return self.digest + bytes([self.view])


def oriented_scans(cohort: Cohort, rows: Sequence[int]) -> list[OrientedScan]:
    manifest = cohort.manifest
    return [
        OrientedScan(manifest.folder / manifest.scans[row].path, cohort.scans.digests[row]) for row in rows
    ]


def with_copies(sights: Sequence[OrientedScan], copies: int) -> list[OrientedScan]:
    """Each scan, followed by `copies` of its other views. Its content picks them, so all runs pick alike."""
    return [
        sight._replace(view=view)
        for sight in sights
        for view in (0, *sorted(range(1, VIEWS), key=sight.digest.__getitem__)[:copies])
    ]


class OrientedBatches:
    """Yields the ids and the images of batches. `reader.failures` has the files that were unreadable."""

    def __init__(self, extractor: Extractor, sights: Sequence[OrientedScan]) -> None:
        self._size = extractor.batch_size
        self._by_file: dict[Path, list[OrientedScan]] = {}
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
