"""Vectors to predict from. Those in the cache are used, and none is added: new scans leave no trace."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.similarity import Vectors
from fibonet.errors import FibonetError
from fibonet.features.extractor import Extractor, OrientedBatches, OrientedScan, VectorStore, oriented_scans
from fibonet.readers.reading import describe_unreadable

_SCANS_AT_ONCE = 4096


def vectors_of_rows(
    extractors: Sequence[Extractor], cohort: Cohort, rows: Sequence[int]
) -> Iterator[dict[str, Vectors]]:
    failures: dict[Path, str] = {}
    yield from vectors_of_scans(extractors, oriented_scans(cohort, rows), failures)
    if failures:
        raise FibonetError(describe_unreadable(failures))


def vectors_of_scans(
    extractors: Sequence[Extractor], scans: Sequence[OrientedScan], failures: dict[Path, str]
) -> Iterator[dict[str, Vectors]]:
    """Block by block, by extractor's key. Files that cannot be read are left out, and added to `failures`."""
    for block in batched(scans, _SCANS_AT_ONCE, strict=False):
        found = {}
        for extractor in extractors:
            by_id = VectorStore(extractor.key).find([scan.id for scan in block])
            batches = OrientedBatches(extractor, [scan for scan in block if scan.id not in by_id])
            for ids, images in batches:
                by_id.update(zip(ids, extractor.embed(images), strict=True))
            failures |= batches.reader.failures
            found[extractor.key] = by_id
        if readable := [scan for scan in block if scan.file not in failures]:
            yield {key: np.stack([by_id[scan.id] for scan in readable]) for key, by_id in found.items()}
