"""Fingerprints of scans. A checkpoint keeps these in place of file names and pixels."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.altered_copies import altered_across
from fibonet.data.grouping.plain_copies import COPY_CORRELATION, orientations
from fibonet.data.grouping.previews import Previews
from fibonet.data.grouping.registration import LANDMARKS
from fibonet.data.grouping.similarity import Vectors, product_blocks, unit_vectors
from fibonet.data.manifests.manifest import Scan
from fibonet.data.preprocessing import THUMBNAIL_SIZE, Pixels

_SKETCH_BITS = 512
_PLAIN_LENGTH = _SKETCH_BITS // 4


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


def sketches(previews: Previews, rows: Iterable[int]) -> list[str]:
    """For each row, a sketch of its thumbnail in hex digits, and then its landmarks in Base64."""
    rows = list(rows)
    return [
        sketch + base64.b64encode(previews.landmarks[row].tobytes()).decode()
        for row, sketch in zip(rows, plain_sketches(previews.thumbnails[rows]), strict=True)
    ]


def plain_sketches(thumbnails: Pixels) -> list[str]:
    """Signs of fixed random projections. Unlike a digest, they survive resizing and re-encoding."""
    return [row.tobytes().hex() for row in np.packbits(_projected(thumbnails) > 0, axis=1)]


def plain_part(sketch: str) -> str:
    """All that a checkpoint before format 4 has, or the shipped finder."""
    return sketch[:_PLAIN_LENGTH]


def are_copies(
    previews: Previews, seen: Sequence[str], rows: Iterable[int] | None = None
) -> NDArray[np.bool_]:
    """For each scan, or each of `rows`, whether the sketches `seen` hold a copy of it."""
    chosen = np.arange(len(previews.heads)) if rows is None else np.fromiter(rows, np.intp)
    found = _are_plain_copies(previews.thumbnails[chosen], seen)
    packed = b"".join(base64.b64decode(sketch[_PLAIN_LENGTH:]) for sketch in seen)
    if packed and len(rest := np.flatnonzero(~found)):
        heads, landmarks = previews.heads_of(chosen[rest]), previews.landmarks[chosen[rest]]
        pairs = altered_across(heads, landmarks, np.frombuffer(packed, LANDMARKS))
        found[rest[pairs[:, 0]]] = True
    return found


def _are_plain_copies(thumbnails: Pixels, seen: Sequence[str]) -> NDArray[np.bool_]:
    # A bit differs with a chance of angle / π.
    agreement = _SKETCH_BITS * (1 - 2 * np.arccos(COPY_CORRELATION) / np.pi)
    theirs = _signs(bytes.fromhex("".join(map(plain_part, seen)))).reshape(-1, _SKETCH_BITS)
    found = np.zeros(len(thumbnails), bool)
    for turned in orientations(thumbnails):
        ours = np.where(_projected(turned) > 0, np.float32(1), np.float32(-1))
        for rows, products in product_blocks(ours, theirs):
            found[rows] |= products.max(axis=1) >= agreement
    return found


def _projected(thumbnails: Pixels) -> Vectors:
    return unit_vectors(thumbnails) @ _planes().T


@cache
def _planes() -> Vectors:
    # From a hash, because NumPy does not promise the same random stream in later releases.
    noise = hashlib.shake_128(b"fibonet sketch 1").digest(_SKETCH_BITS * THUMBNAIL_SIZE**2 // 8)
    return _signs(noise).reshape(_SKETCH_BITS, -1)


def _signs(packed: bytes) -> Vectors:
    return np.where(np.unpackbits(np.frombuffer(packed, np.uint8)), np.float32(1), np.float32(-1))
