"""A manifest with its groups and its pixels, which are decoded once into a memory-mapped file."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fibonet.data.grouping.copies import Copies, find_copies
from fibonet.data.grouping.false_patients import with_believable_patients
from fibonet.data.grouping.fingerprints import content_digest, row_keys
from fibonet.data.grouping.groups import find_groups
from fibonet.data.grouping.previews import VERSION, Previews
from fibonet.data.grouping.similarity import numbered
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.preprocessing import HEAD_SIZE, THUMBNAIL_SIZE, Pixels, Preprocessing, Preview
from fibonet.readers.reading import Reader
from fibonet.storage import cache_folder, checksum, locked, replacing

_CHECKSUM_BYTES = 4
# The CRC-32 of any bytes that are followed by their own.
_WHOLE = 0x2144DF1C


class _Incomplete(Exception):
    """Discards the draft."""


class CachedScans:
    """The decoded form of `paths`, in their order. Identical files share one record."""

    def __init__(self, paths: Sequence[Path], preprocessing: Preprocessing) -> None:
        hashing = Reader(paths, content_digest, "Reading", preprocessing.version)
        digests = dict(iter(hashing))
        self.digests = list(digests.values())

        first: dict[bytes, int] = {}
        for index, digest in digests.items():
            first.setdefault(digest, index)
        # In order of content, so that renamed or moved files find the same cache.
        sources = sorted(first)
        places = {digest: place for place, digest in enumerate(sources)}
        self._places = np.array([places[digest] for digest in self.digests])
        self._record = np.dtype(
            [
                ("image", np.uint8, preprocessing.shape),
                ("thumbnail", np.uint8, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)),
                ("head", np.uint8, (HEAD_SIZE, HEAD_SIZE)),
            ]
        )
        key = hashlib.sha256(b"".join(sources)).hexdigest()[:32]
        self.file = cache_folder("scans") / f"{key}-{preprocessing.key}.bin"
        with locked(self.file):
            if not self._is_whole(len(sources)):
                failures = self._write(
                    {paths[first[digest]]: places[digest] for digest in first}, preprocessing
                )
                for index, digest in digests.items():
                    if reason := failures.get(paths[first[digest]]):
                        hashing.failures[paths[index]] = reason
        hashing.require_all()

    def _is_whole(self, records: int) -> bool:
        size = records * self._record.itemsize + _CHECKSUM_BYTES
        return self.file.is_file() and self.file.stat().st_size == size and checksum(self.file) == _WHOLE

    def _write(self, places: Mapping[Path, int], preprocessing: Preprocessing) -> dict[Path, str]:
        """Decodes in the order of `places`, so that a volume is read once. Returns the failures."""
        decoding = Reader(list(places), preprocessing.image_and_preview, "Decoding", preprocessing.version)
        with suppress(_Incomplete), replacing(self.file) as draft:
            # Plain writes: a full disk then raises an error, where a mapped write would kill the process.
            with draft.open("wb") as file:
                for index, (image, preview) in decoding:
                    file.seek(places[decoding.paths[index]] * self._record.itemsize)
                    file.write(b"".join(pixels.tobytes() for pixels in (image, *preview)))
            if decoding.failures:
                raise _Incomplete
            total = checksum(draft)
            with draft.open("ab") as file:
                file.write(total.to_bytes(_CHECKSUM_BYTES, "little"))
        return decoding.failures

    def images(self, rows: ArrayLike) -> Pixels:
        return self._records["image"][self._places[np.asarray(rows)]]

    def previews(self, grouping: int = VERSION) -> Previews:
        thumbnails, heads = self._records["thumbnail"], self._records["head"]
        return Previews(
            [Preview(thumbnails[n], heads[n]) for n in self._places], b"".join(self.digests), grouping
        )

    @cached_property
    def _records(self) -> NDArray[np.void]:
        return np.asarray(np.memmap(self.file, self._record, mode="r", shape=int(self._places.max()) + 1))

    def __getstate__(self) -> dict[str, Any]:
        # A spawned loader worker maps the file itself; pickling the map would copy all of it.
        return {name: value for name, value in vars(self).items() if name != "_records"}


@dataclass(frozen=True)
class Cohort:
    """Each property but `manifest` has one entry for each scan, and all are computed on first use."""

    as_read: Manifest
    preprocessing: Preprocessing
    grouping: int = VERSION

    @cached_property
    def manifest(self) -> Manifest:
        if self.as_read.patients_guessed and self.grouping == VERSION:
            return with_believable_patients(self.as_read, self.copies.sets)
        return self.as_read

    @cached_property
    def scans(self) -> CachedScans:
        return CachedScans(self.as_read.files, self.preprocessing)

    @cached_property
    def previews(self) -> Previews:
        return self.scans.previews(self.grouping)

    @property
    def thumbnails(self) -> Pixels:
        return self.previews.thumbnails

    @cached_property
    def copies(self) -> Copies:
        """A context slice joins no patients: the top of one head is much like another's."""
        copies = find_copies(self.previews, self.as_read.scans)
        apart = np.array([scan.is_context and bool(scan.patient) for scan in self.as_read.scans])
        if not apart.any():
            return copies
        return copies._replace(sets=numbered(np.where(apart, -1 - np.arange(len(apart)), copies.sets)))

    @cached_property
    def keys(self) -> list[str]:
        return row_keys(self.as_read.scans, self.scans.digests)

    @cached_property
    def groups(self) -> list[int]:
        return find_groups(
            self.previews, [scan.patient for scan in self.manifest.scans], self.copies
        ).tolist()

    def relabelled(self, manifest: Manifest) -> Cohort:
        """The same scans under other labels, without reading or grouping them again."""
        other = Cohort(manifest, self.preprocessing, self.grouping)
        vars(other).update(manifest=manifest, scans=self.scans, previews=self.previews, groups=self.groups)
        return other

    def rows_with(self, keys: Collection[str]) -> list[int]:
        wanted = set(keys)
        return [row for row, key in enumerate(self.keys) if key in wanted]

    def __getstate__(self) -> dict[str, Any]:
        # The previews are views of the mapped file, and pickling would copy them.
        return {name: value for name, value in vars(self).items() if name != "previews"}
