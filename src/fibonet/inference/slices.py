"""From files to answers: for each slice, for each volume, and whether they are unfamiliar.

An exported file needs no more than this, and starts quickly only while it imports no grouping or scoring.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.familiarity import Familiarity, traits
from fibonet.data.manifests.class_names import is_healthy
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.errors import FibonetError
from fibonet.inference.predictor import Answers, Finding
from fibonet.readers.inputs import Inputs
from fibonet.readers.reading import Reader, describe_unreadable
from fibonet.runs.predictions import Probabilities

_TOP_SLICE_SHARE = 0.2
_LEAST_FAMILIAR_SHARE = 0.1


class Readings(NamedTuple):
    """The reason for each file in `failures`, and in the other fields a row for each that can be read."""

    probabilities: Probabilities
    traits: list[NDArray[np.float32]]
    failures: dict[Path, str]
    findings: list[Finding] | None = None

    def require_all(self) -> Probabilities:
        if self.failures:
            raise FibonetError(describe_unreadable(self.failures))
        return self.probabilities


def read_and_predict(
    files: Sequence[Path],
    preprocessing: Preprocessing,
    predict_images: Callable[[Iterable[Pixels]], Probabilities],
) -> Readings:
    reader = Reader(files, preprocessing.image, "Predicting", preprocessing.version)
    found = []

    def images() -> Iterator[Pixels]:
        for _, image in reader:
            found.append(traits(image))
            yield image

    return Readings(predict_images(images()), found, reader.failures)


def slice_and_volume_answers(
    found: Inputs,
    readings: Readings,
    classes: Sequence[str],
    familiarity: Familiarity | None,
    outlines: Mapping[str, str] | None = None,
) -> Answers:
    """The slices' rows, and then a row for each volume. `outlines` has the volumes' files."""
    probabilities, traits, failures, _ = readings
    findings = None if readings.findings is None else list(readings.findings)
    rows = {file: row for row, file in enumerate(file for file in found.names if file not in failures)}
    odd = familiarity.unfamiliar(np.array(traits)) if familiarity else np.zeros(len(rows), bool)
    names, flags, blocks = [found.names[file] for file in rows], odd.tolist(), [probabilities]
    for name, files in found.volumes.items():
        if slices := [rows[file] for file in files if file in rows]:
            familiar = [row for row in slices if not odd[row]]
            is_odd = len(familiar) / len(slices) < _LEAST_FAMILIAR_SHARE
            usable = slices if is_odd else familiar
            names.append(name)
            flags.append(is_odd)
            blocks.append(volume_probabilities(probabilities[usable], classes)[None])
            if findings is not None:
                largest = max((findings[row] for row in usable), key=_extent)
                findings.append(largest._replace(outline=outlines[name] if outlines else ""))
    named = {Path(found.names[file]): reason for file, reason in failures.items()} | found.failures
    complaint = describe_unreadable(named) if named else ""
    return Answers(names, np.concatenate(blocks), flags if familiarity else None, complaint, findings)


def _extent(finding: Finding) -> tuple[bool, float, int]:
    return finding.is_found, finding.mm2 or 0.0, finding.pixels


def volume_probabilities(slices: Probabilities, classes: Sequence[str]) -> Probabilities:
    """The mean of the slices with the highest score, as most slices of a head do not show its tumour."""
    healthy = [is_healthy(name) for name in classes]
    doubt = slices[:, healthy].sum(axis=1) if any(healthy) else -slices.max(axis=1)
    return slices[np.argsort(doubt, kind="stable")[: math.ceil(_TOP_SLICE_SHARE * len(slices))]].mean(axis=0)


def batches(images: Iterable[Pixels], size: int) -> Iterator[Pixels]:
    return map(np.stack, batched(images, size, strict=False))
