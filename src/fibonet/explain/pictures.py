"""A scan as a reader sees it: each sequence in grey, and one grey picture for heat and outlines to lie on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fibonet.data.channels import decode_sequences
from fibonet.data.preprocessing import Pixels, picture
from fibonet.readers.pictures import as_float_image


class ScanPicture(NamedTuple):
    """`planes` has one for each of `sequences` or, without any, the grey scan."""

    planes: Sequence[Pixels]
    sequences: Sequence[str]

    @classmethod
    def of_file(cls, content: bytes, sequences: Sequence[str], longest: int) -> ScanPicture:
        """The whole scan in its own proportions, at most `longest` a side."""
        if not sequences:
            return cls([picture(content, longest)], sequences)
        planes = decode_sequences(content, sequences, longest)
        return cls([picture(as_float_image(np.asarray(plane)), longest) for plane in planes], sequences)

    @classmethod
    def of_image(cls, image: Pixels, sequences: Sequence[str]) -> ScanPicture:
        """A model's input."""
        return cls(list(np.atleast_3d(image).transpose(2, 0, 1)), sequences)

    def captioned(self, label: Sequence[str]) -> list[tuple[Pixels, list[str]]]:
        """Each plane, with the lines of `label` and its sequence's name."""
        names = [[f"Sequence: {name}"] for name in self.sequences] or [[]]
        return [(plane, [*label, *name]) for plane, name in zip(self.planes, names, strict=True)]

    @property
    def backdrop(self) -> Pixels:
        """Each pixel's brightest sequence, once all are dimmed to one brightness of tissue.

        In their mean, a tumour that is dark in T1 and bright in FLAIR would vanish. False colours would pass
        for heat.
        """
        filled = [plane for plane in self.planes if np.ptp(plane)]
        if len(filled) < 2:
            return (filled or self.planes)[0]
        tissue = np.array([np.median(plane[plane > plane.mean()]) for plane in filled])
        return np.rint((np.dstack(filled) * (tissue.min() / tissue)).max(axis=2)).astype(np.uint8)
