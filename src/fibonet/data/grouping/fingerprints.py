"""One-way fingerprints of scans. A checkpoint keeps these in place of file names and pixels."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.copies import COPY_CORRELATION, orientations
from fibonet.data.grouping.similarity import Vectors, product_blocks, unit_vectors
from fibonet.data.manifests.manifest import Scan
from fibonet.data.preprocessing import THUMBNAIL_SIZE, Pixels

_SKETCH_BITS = 512


def content_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def row_keys(scans: Sequence[Scan], digests: Sequence[bytes]) -> list[str]:
    """Names for the rows of a split. The digest salts each, so a file name cannot be guessed from it."""
    return [
        content_digest(digest + f"{scan.path}\0{scan.label}".encode(errors="backslashreplace")).hex()
        for scan, digest in zip(scans, digests, strict=True)
    ]


def identity(keys: Iterable[str]) -> str:
    """One short name for many keys, whatever their order."""
    return hashlib.sha256("\n".join(sorted(keys)).encode()).hexdigest()[:16]


def sketches(thumbnails: Pixels) -> list[str]:
    """Signs of fixed random projections. Unlike a digest, they survive resizing and re-encoding."""
    # From a hash, because NumPy does not promise the same random stream in later releases.
    noise = hashlib.shake_128(b"fibonet sketch 1").digest(_SKETCH_BITS * THUMBNAIL_SIZE**2 // 8)
    planes = _signs(noise).reshape(_SKETCH_BITS, -1)
    return [row.tobytes().hex() for row in np.packbits(unit_vectors(thumbnails) @ planes.T > 0, axis=1)]


def are_copies(thumbnails: Pixels, seen: Sequence[str]) -> NDArray[np.bool_]:
    """For each thumbnail, whether the sketches `seen` hold a copy of it, in any orientation."""
    # A bit differs with a chance of angle / π.
    agreement = _SKETCH_BITS * (1 - 2 * np.arccos(COPY_CORRELATION) / np.pi)
    theirs, found = _unpacked(seen), np.zeros(len(thumbnails), bool)
    for turned in orientations(thumbnails):
        for rows, products in product_blocks(_unpacked(sketches(turned)), theirs):
            found[rows] |= products.max(axis=1) >= agreement
    return found


def _unpacked(packed: Sequence[str]) -> Vectors:
    return _signs(bytes.fromhex("".join(packed))).reshape(-1, _SKETCH_BITS)


def _signs(packed: bytes) -> Vectors:
    return np.where(np.unpackbits(np.frombuffer(packed, np.uint8)), np.float32(1), np.float32(-1))
