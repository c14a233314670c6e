"""One-way fingerprints of scans. A checkpoint keeps these in place of file names and pixels."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fibonet.data.manifest import Scan
from fibonet.data.preprocessing import THUMBNAIL_SIZE, Pixels
from fibonet.data.similarity import COPY_CORRELATION, Vectors, product_blocks, unit_vectors

_SKETCH_BITS = 512


def content_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def row_keys(scans: Sequence[Scan], digests: Sequence[bytes]) -> list[str]:
    """Names for the rows of a split. The digest salts each, so a file name cannot be guessed from it."""
    return [
        content_digest(digest + f"{scan.path}\0{scan.label}".encode(errors="backslashreplace")).hex()
        for scan, digest in zip(scans, digests, strict=True)
    ]


def sketches(thumbnails: Pixels) -> list[str]:
    """Signs of fixed random projections. Unlike a digest, they survive resizing and re-encoding."""
    # From a hash, because NumPy does not promise the same random stream in later releases.
    noise = hashlib.shake_128(b"fibonet sketch 1").digest(_SKETCH_BITS * THUMBNAIL_SIZE**2 // 8)
    planes = _signs(noise).reshape(_SKETCH_BITS, -1)
    return [row.tobytes().hex() for row in np.packbits(unit_vectors(thumbnails) @ planes.T > 0, axis=1)]


def are_copies(queries: Sequence[str], seen: Sequence[str]) -> NDArray[np.bool_]:
    """For each sketch in `queries`, whether `seen` has a copy of its image."""
    ours, theirs = (_signs(bytes.fromhex("".join(s))).reshape(-1, _SKETCH_BITS) for s in (queries, seen))
    # A bit differs with a chance of angle / π.
    agreement = _SKETCH_BITS * (1 - 2 * np.arccos(COPY_CORRELATION) / np.pi)
    return np.concatenate([block.max(axis=1) >= agreement for _, block in product_blocks(ours, theirs)])


def _signs(packed: bytes) -> Vectors:
    return np.where(np.unpackbits(np.frombuffer(packed, np.uint8)), np.float32(1), np.float32(-1))
