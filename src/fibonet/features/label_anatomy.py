"""Which label borders on which, and what that says of their tissues."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

HIGHEST_LABEL = 4
_BACKGROUND = 0
_HALF = 0.5
# In 24 cases of BraTS 2015 and 2018, enhancing tumour has at most 0.26 of its surface on the background,
# and at least as much on label 1.
_MOST_EXPOSED, _LEAST_ON_CORE = 0.4, 0.2


@dataclass(frozen=True)
class Anatomy:
    """`faces[a][b]` is the number of voxel faces between the different labels a and b."""

    faces: list[list[int]]

    @classmethod
    def of(cls, volume: NDArray[Any]) -> Anatomy:
        """Its values are whole numbers up to `HIGHEST_LABEL`."""
        size = HIGHEST_LABEL + 1
        # With a margin, so that a volume cropped to its tumour gives the same.
        labels, pairs = np.pad(volume.astype(np.uint8), 1), np.zeros(size * size, np.int64)
        for axis in range(labels.ndim):
            turned = np.moveaxis(labels, axis, 0)
            before, after = turned[:-1], turned[1:]
            border = before != after
            pairs += np.bincount(before[border] * size + after[border], minlength=size * size)
        faces = pairs.reshape(size, size)
        return cls((faces + faces.T).tolist())

    @property
    def labels(self) -> set[int]:
        return {label for label, row in enumerate(self.faces) if any(row)} - {_BACKGROUND}

    def surrounds(self, outer: int, inner: int) -> bool:
        """As oedema does the core: most of its surface is on the background, and less of the core's."""
        is_outermost = self._share(outer, _BACKGROUND) > _HALF > self._share(inner, _BACKGROUND)
        return inner in self.labels and is_outermost

    def has_enhancing_ring(self, edema: int, necrosis: int) -> bool:
        """Whether 3 lies between the necrosis and the oedema, as in a glioblastoma."""
        return (
            self.surrounds(edema, necrosis)
            and self._share(necrosis, 3) > _HALF
            and self._share(3, edema) > self._share(necrosis, edema)
        )

    def four_is_enhancing(self) -> bool:
        """Whether 4 lies within 2, and against the necrosis.

        A child's oedema would be outermost. Beside a resection cavity, 3 is what borders on the necrosis.
        """
        return (
            self.surrounds(2, 4)
            and self._share(4, _BACKGROUND) < _MOST_EXPOSED
            and self._share(4, 1) > _LEAST_ON_CORE
            and self._share(1, 4) > self._share(1, 3)
            and self._share(3, 4) >= self._share(3, 1)
        )

    def _share(self, label: int, neighbour: int) -> float:
        return self.faces[label][neighbour] / max(sum(self.faces[label]), 1)
