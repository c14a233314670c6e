"""The one convention by which a set of label volumes is read. The values alone do not tell it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.errors import FibonetError, some
from fibonet.grading.conventions import (
    CONVENTIONS,
    Claim,
    ConventionKey,
    Tissue,
    ask_for_labels,
    claims_about,
)

log = logging.getLogger(__name__)

HIGHEST_LABEL = 4
_BACKGROUND = 0
_HALF = 0.5
# In 24 cases of BraTS 2015 and 2018, enhancing tumour has at most 0.26 of its surface on the background,
# and at least as much on label 1.
_MOST_EXPOSED, _LEAST_ON_CORE = 0.4, 0.2
# Of so many cases, some would have a label 4: enhancing tumour in 2015, and the oedema that a fifth of the
# children have.
_ENOUGH_ADULTS, _ENOUGH_CHILDREN = 10, 30
# Of a set's cases. A few may be unusual tumours, but more are numbered in another way.
_MOST_INSIDE_OUT = 0.25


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


@dataclass(frozen=True)
class LabelVolume:
    case: str
    file: Path
    anatomy: Anatomy


def settle_convention(volumes: Sequence[LabelVolume], asked: ConventionKey | None) -> ConventionKey:
    if all(volume.anatomy.labels == {1} for volume in volumes):
        raise FibonetError(
            f"The case {volumes[0].case} has one label, as all do. Give volumes that mark each region."
        )
    chosen = asked or _from_evidence(volumes)
    _require_known_labels(volumes, chosen)
    if odd := _inside_out(volumes, chosen):
        log.warning(
            "Read as %s, the oedema lies inside the core in %s. Check their label numbers.",
            CONVENTIONS[chosen].description,
            some((volume.case for volume in odd), 3),
        )
    return chosen


def _from_evidence(volumes: Sequence[LabelVolume]) -> ConventionKey:
    """Cases of different origin are settled apart, so that the names of some do not vouch for the rest."""
    by_claim = defaultdict(list)
    for volume, claim in zip(volumes, claims_about([volume.file for volume in volumes]), strict=True):
        by_claim[claim].append(volume)
    examples = {_from_claim(alike, claim): alike[0].case for claim, alike in by_claim.items()}
    # 2024 only adds a label.
    if 2024 in examples:
        examples.pop(2023, None)
    if len(examples) > 1:
        listed = some(f"{case} as {key}" for key, case in examples.items())
        raise FibonetError(
            f"The cases number their labels in different ways: {listed}. "
            "Run `descriptors` on each set apart, and join the tables."
        )
    return next(iter(examples))


def _from_claim(volumes: Sequence[LabelVolume], claim: Claim) -> ConventionKey:
    labels = _labels_in(volumes)
    # Many pipelines close the gap in 2017's numbers, each in its own way, and keep the names.
    is_renumbered = claim.conventions == (2017,) and 3 in labels and 4 not in labels
    if not claim.conventions or is_renumbered:
        chosen, source = _from_anatomy(volumes), "the other cases"
    else:
        chosen, source = _among(claim, volumes), claim.source
    odd = _inside_out(volumes, chosen)
    if len(odd) > _MOST_INSIDE_OUT * len(volumes):
        raise FibonetError(
            f"By {source}, the case {odd[0].case} is numbered as {CONVENTIONS[chosen].description}, but its "
            f"oedema would then lie inside its core. {ask_for_labels()}"
        )
    return chosen


def _among(claim: Claim, volumes: Sequence[LabelVolume]) -> ConventionKey:
    labels = _labels_in(volumes)
    fitting = [key for key in claim.conventions if labels <= CONVENTIONS[key].tissues.keys()]
    if not fitting:
        _require_known_labels(volumes, claim.conventions[-1])
    if len(fitting) > 1 and "ped2024" in fitting and 4 not in labels and len(volumes) >= _ENOUGH_CHILDREN:
        fitting.remove("ped2024")
    readings = {tuple(CONVENTIONS[key].tissues[label] for label in labels) for key in fitting}
    if len(readings) > 1:
        raise FibonetError(
            f"By {claim.source}, the case {volumes[0].case} could be numbered as "
            f"{' or '.join(CONVENTIONS[key].description for key in fitting)}. {ask_for_labels(*fitting)}"
        )
    # They read these cases alike, so take the one that assumes the least.
    return min(fitting, key=lambda key: len(CONVENTIONS[key].tissues))


def _from_anatomy(volumes: Sequence[LabelVolume]) -> ConventionKey:
    """Only an untreated adult's glioma has a shape that is regular enough to tell."""
    labels = _labels_in(volumes)
    complete = [volume for volume in volumes if volume.anatomy.labels == labels]

    def most(shows: Callable[[Anatomy], bool]) -> bool:
        return sum(shows(volume.anatomy) for volume in complete) > len(complete) / 2

    if 4 in labels:
        if most(Anatomy.four_is_enhancing):
            return 2015 if 3 in labels else 2017
        doubt = "4 could be enhancing tumour (2015, 2017), a resection cavity (2024) or oedema (ped2024)"
    elif 3 in labels:
        if most(lambda anatomy: anatomy.has_enhancing_ring(edema=1, necrosis=2)):
            return "decathlon"
        # In 2015, non-enhancing tumour makes the same ring.
        is_enough = len(volumes) >= _ENOUGH_ADULTS
        if is_enough and most(lambda anatomy: anatomy.has_enhancing_ring(edema=2, necrosis=1)):
            return 2023
        doubt = "3 could be non-enhancing tumour (2015), enhancing (2023, decathlon) or a cyst (ped2024)"
    else:
        doubt = "2 could be oedema (2015 to 2024) or non-enhancing tumour (decathlon, ped2024)"
    example = next(volume for volume in (*complete, *volumes) if max(labels) in volume.anatomy.labels)
    raise FibonetError(
        f"Neither names nor anatomy tell the label numbers of the case {example.case} ({example.file}): "
        f"{doubt}. {ask_for_labels()}"
    )


def _inside_out(volumes: Sequence[LabelVolume], key: ConventionKey) -> list[LabelVolume]:
    """Those in which 1 and 2 seem swapped. No convention that swaps them has a 4."""
    edema, necrosis = map(CONVENTIONS[key].label_of, (Tissue.EDEMA, Tissue.NECROSIS))
    assert edema and necrosis
    return [v for v in volumes if 4 not in v.anatomy.labels and v.anatomy.surrounds(necrosis, edema)]


def _require_known_labels(volumes: Sequence[LabelVolume], key: ConventionKey) -> None:
    convention = CONVENTIONS[key]
    for volume in volumes:
        if unknown := volume.anatomy.labels - convention.tissues.keys():
            raise FibonetError(
                f"The case {volume.case} has the label {min(unknown)}, which {convention.description} lacks. "
                f"{ask_for_labels()}"
            )


def _labels_in(volumes: Sequence[LabelVolume]) -> set[int]:
    return {label for volume in volumes for label in volume.anatomy.labels}
