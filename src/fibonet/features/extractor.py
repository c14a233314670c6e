"""Scans to vectors: what an extractor is, and the loop that runs one through the cache."""

import hashlib
import logging
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.errors import FibonetError
from fibonet.readers.reading import Reader
from fibonet.readers.studies import volume_sequences
from fibonet.storage import cache_folder, replacing

log = logging.getLogger(__name__)

VIEWS = 8
_ID = "V17"
# What a killed run can lose.
_SECONDS_A_FILE = 10
_MOST_BYTES_A_FILE = 2**26
_ADVICE = "Repeat the command to continue."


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


class OrientedBatches:
    """Yields the ids and the images of batches. `reader.failures` has the files that were unreadable."""

    def __init__(self, extractor: Extractor, scans: Sequence[OrientedScan]) -> None:
        self._size = extractor.batch_size
        self._by_file: dict[Path, list[OrientedScan]] = {}
        for scan in scans:
            self._by_file.setdefault(scan.file, []).append(scan)
        preprocessing = extractor.preprocessing
        self.reader = Reader(list(self._by_file), preprocessing.image, extractor.name, preprocessing.version)

    def __iter__(self) -> Iterator[tuple[list[bytes], Pixels]]:
        views = (
            (scan.id, np.rot90(image[:, ::-1] if scan.view >= 4 else image, scan.view))
            for index, image in self.reader
            for scan in self._by_file[self.reader.paths[index]]
        )
        for batch in batched(views, self._size, strict=False):
            yield [scan_id for scan_id, _ in batch], np.stack([image for _, image in batch])


class VectorStore:
    """Files are only ever added, and named by their checksum. So runs can share one, and damage shows."""

    def __init__(self, key: str) -> None:
        self.folder = cache_folder("features") / key
        self._unwritten: dict[bytes, Vectors] = {}
        self._written = time.monotonic()

    def find(self, ids: Collection[bytes]) -> dict[bytes, Vectors]:
        """Those of `ids` that are stored."""
        wanted = set(ids)
        found: dict[bytes, Vectors] = {}
        for file, records in self._files():
            rows = [row for row, scan_id in enumerate(records["id"].tolist()) if scan_id in wanted]
            if rows and _checksum(records) == file.stem:
                found |= dict(zip(records["id"][rows].tolist(), records["vector"][rows], strict=True))
                wanted -= found.keys()
        return found

    def add(self, ids: Sequence[bytes], vectors: Vectors) -> None:
        self._unwritten.update(zip(ids, vectors, strict=True))
        is_large = len(self._unwritten) * vectors[0].nbytes > _MOST_BYTES_A_FILE
        if is_large or time.monotonic() - self._written > _SECONDS_A_FILE:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            vectors = np.stack(list(self._unwritten.values()))
            records = np.empty(len(vectors), [("id", _ID), ("vector", vectors.dtype, vectors.shape[1:])])
            records["id"], records["vector"] = list(self._unwritten), vectors
            with replacing(self.folder / f"{_checksum(records)}.npy") as draft, draft.open("wb") as file:
                np.save(file, records)
        self._unwritten, self._written = {}, time.monotonic()

    def _files(self) -> Iterator[tuple[Path, NDArray[np.void]]]:
        for file in sorted(self.folder.glob("*.npy")):
            with suppress(ValueError, EOFError, FileNotFoundError):
                yield file, np.asarray(np.lib.format.open_memmap(file, "r"))


def sequence_notes_for(name: str, own: Sequence[str], given: Sequence[str]) -> list[str]:
    """For a run that reads its `own` sequences in scans that have the `given` ones."""
    # Only colours are picked by name. A stack is read by its order.
    is_stack = bool(volume_sequences(given))
    if is_stack and volume_sequences(own) and list(own) != list(given):
        raise FibonetError(
            f"{name} reads the sequences {','.join(own)}, not {','.join(given)}. "
            f"Set --data.sequences {','.join(own)}, or use another run."
        )
    if own or len(given) < 2:
        return []
    seen = (
        "the first sequence of volumes, or a picture in grey" if is_stack else "the sequences mixed to grey"
    )
    return [f"{name} has learnt grey scans, and sees only {seen}."]


def extract(extractor: Extractor, scans: Sequence[OrientedScan]) -> Vectors:
    """A row for each scan. Only those that the cache lacks are computed, and it keeps them."""
    store, distinct = VectorStore(extractor.key), {scan.id: scan for scan in scans}
    found = store.find(distinct)
    if missing := [scan for scan in distinct.values() if scan.id not in found]:
        log.info("%s: extracting %d images, with %d in the cache", extractor.name, len(missing), len(found))
        batches = OrientedBatches(extractor, missing)
        try:
            with _exit_on_sigterm():
                for ids, images in batches:
                    store.add(ids, extractor.embed(images))
        except KeyboardInterrupt:
            log.warning("Interrupted. %s", _ADVICE)
            raise
        finally:
            store.flush()
        batches.reader.require_all()
        found |= store.find([scan.id for scan in missing])
    return np.stack([found[scan.id] for scan in scans])


def oriented_scans(cohort: Cohort, rows: Sequence[int]) -> list[OrientedScan]:
    manifest = cohort.manifest
    return [
        OrientedScan(manifest.folder / manifest.scans[row].path, cohort.scans.digests[row]) for row in rows
    ]


def read_scans(files: Sequence[Path], version: int) -> list[OrientedScan]:
    """For files that belong to no cohort. `version` is that of the preprocessing."""
    reader = Reader(files, content_digest, "Reading", version)
    scans = [OrientedScan(files[index], digest) for index, digest in reader]
    reader.require_all()
    return scans


def with_copies(scans: Sequence[OrientedScan], copies: int) -> list[OrientedScan]:
    """Each scan, followed by `copies` of its other views. Its content picks them, so all runs pick alike."""
    return [
        scan._replace(view=view)
        for scan in scans
        for view in (0, *sorted(range(1, VIEWS), key=scan.digest.__getitem__)[:copies])
    ]


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python at once, and no `finally` runs. A program's handler is kept."""

    def stop(number: int, _frame: object) -> None:
        log.warning("Terminated. %s", _ADVICE)
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _checksum(records: NDArray[np.void]) -> str:
    return hashlib.sha256(records.view(np.uint8).data).hexdigest()[:32]
