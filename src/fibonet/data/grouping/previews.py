"""What grouping sees of a set of scans, and a cache for what is slow to work out from that."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import batched
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from tqdm import tqdm

from fibonet.data.grouping.plain_copies import distinct_images
from fibonet.data.grouping.registration import LANDMARKS, find_landmarks
from fibonet.data.grouping.similarity import Indices
from fibonet.data.preprocessing import Pixels, Preview
from fibonet.readers.reading import map_ahead, usable_cores
from fibonet.storage import cache_folder, replacing

# Stored with every run. Whatever changes a group needs a new version.
VERSION = 3
# It knows only plain copies, and compares all pairs. A series or sweep that began with it draws by it.
EARLIER_VERSION = 2
_BRIGHT = 128
# What a head keeps of its margins.
_RIM = 5
_HEADS_A_TASK = 32
_DIGEST_BYTES = 32


class Previews:
    """One for each scan. Work is cached under `content`, which must stand for all their pixels in order."""

    def __init__(
        self, previews: Sequence[Preview], content: bytes | None = None, version: int = VERSION
    ) -> None:
        self.thumbnails = np.stack([preview.thumbnail for preview in previews])
        self.heads = [preview.head for preview in previews]
        self.version = version
        self._content = content

    @property
    def by_earlier_rule(self) -> bool:
        return self.version == EARLIER_VERSION

    @cached_property
    def distinct(self) -> tuple[Indices, Indices]:
        """A row of each different image, in order of content, and each row's place among those."""
        return distinct_images(self.thumbnails)

    @cached_property
    def unframed(self) -> Pixels:
        """The thumbnails, less any bright padding, which would make all padded scans alike."""
        thumbnails = self.thumbnails
        edges = np.stack([thumbnails[:, 0], thumbnails[:, -1], thumbnails[:, :, 0], thumbnails[:, :, -1]])
        framed = np.flatnonzero((edges.min(axis=2) > _BRIGHT).any(axis=0))
        if self.by_earlier_rule or not len(framed):
            return thumbnails
        thumbnails = thumbnails.copy()
        for row in framed:
            left, top, width, height = cv2.boundingRect(head := self.heads[row])
            if min(width, height) > 2 * _RIM:
                inner = head[top + _RIM : top + height - _RIM, left + _RIM : left + width - _RIM]
                thumbnails[row] = cv2.resize(inner, thumbnails.shape[1:], interpolation=cv2.INTER_AREA)
        return thumbnails

    @cached_property
    def landmarks(self) -> NDArray[np.void]:
        return self.cached("landmarks", [], LANDMARKS, self._find_landmarks)

    def heads_of(self, rows: Indices) -> list[Pixels]:
        return [self.heads[row] for row in rows.tolist()]

    def cached(
        self, name: str, given: ArrayLike, dtype: DTypeLike, compute: Callable[[], NDArray[Any]]
    ) -> NDArray[Any]:
        """Flat. `given` has the numbers that the result depends on, beside the pixels."""
        if self._content is None:
            return compute().ravel()
        key = hashlib.sha256(self._content + np.asarray(given, "<i8").tobytes()).hexdigest()[:32]
        file = cache_folder("groups") / f"{key}-{name}-v{self.version}.bin"
        stored = file.read_bytes() if file.is_file() else b""
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            content = compute().astype(dtype).tobytes()
            with replacing(file) as draft:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
        return np.frombuffer(content, dtype)

    def _find_landmarks(self) -> NDArray[np.void]:
        def find(rows: Sequence[int]) -> NDArray[np.void]:
            return np.array([find_landmarks(self.heads[row]) for row in rows])

        firsts, places = self.distinct
        tasks = list(batched(firsts.tolist(), _HEADS_A_TASK, strict=False))
        found = map_ahead(find, tasks, min(usable_cores(), 4))
        return np.concatenate(list(tqdm(found, "Seeking copies", len(tasks), False, disable=None)))[places]
