"""Scan files through several networks at once, with each map put back on the original."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.outlines import placed
from fibonet.data.preprocessing import Box, Pixels, Preprocessing, picture
from fibonet.errors import FibonetError
from fibonet.explain.heat import Explainer, HeatMap
from fibonet.readers.reading import Reader
from fibonet.runs.predictions import Probabilities

_SCANS_AT_ONCE = 32


@dataclass(frozen=True)
class Viewer:
    """A trained network. `target` is the class to explain; None for the predicted one."""

    explainer: Explainer
    preprocessing: Preprocessing
    classes: list[str]
    predict: Callable[[Pixels], Probabilities]
    target: int | None = None


@dataclass(frozen=True)
class View:
    """What one network makes of one scan."""

    prediction: str
    confidence: float
    explained: str
    heat: HeatMap
    box: Box

    def heat_on(self, shape: tuple[int, ...]) -> HeatMap:
        return placed(self.heat, self.box, shape)


class Viewing:
    """Yields each readable file's index, its picture of up to `longest` a side, and each viewer's view."""

    def __init__(self, files: Sequence[Path], viewers: Sequence[Viewer], longest: int) -> None:
        self.viewers = viewers
        kinds = {viewer.preprocessing for viewer in viewers}

        def prepare(content: bytes) -> tuple[Pixels, dict[Preprocessing, tuple[Pixels, Box]]]:
            return picture(content, longest), {kind: kind.image_and_box(content) for kind in kinds}

        _require_read_alike(files, {kind.version for kind in kinds})
        self.reader = Reader(files, prepare, "Explaining", viewers[0].preprocessing.version)

    def __iter__(self) -> Iterator[tuple[int, Pixels, list[View]]]:
        for batch in batched(self.reader, _SCANS_AT_ONCE, strict=False):
            by_viewer = [
                _views(viewer, [inputs[viewer.preprocessing] for _, (_, inputs) in batch])
                for viewer in self.viewers
            ]
            for (index, (scan, _)), *views in zip(batch, *by_viewer, strict=True):
                yield index, scan, views


def _require_read_alike(files: Sequence[Path], versions: set[int]) -> None:
    """The networks share one picture of each scan, which must be the one that each has learnt to read."""
    if len(versions) < 2:
        return
    digests = [dict(iter(Reader(files, content_digest, "Reading", version))) for version in versions]
    for index, file in enumerate(files):
        if len({found.get(index) for found in digests}) > 1:
            raise FibonetError(
                f"The runs are of releases that read {file} differently. Explain them one at a time."
            )


def _views(viewer: Viewer, inputs: Sequence[tuple[Pixels, Box]]) -> list[View]:
    images, boxes = np.stack([image for image, _ in inputs]), [box for _, box in inputs]
    # The run's own answer, which flip averaging can set apart from the explained pass.
    probabilities = viewer.predict(images)
    targets = (
        probabilities.argmax(axis=1).tolist() if viewer.target is None else [viewer.target] * len(images)
    )
    maps = viewer.explainer.explain(images, targets)
    views = []
    for heat, box, row in zip(maps, boxes, probabilities, strict=True):
        prediction = viewer.classes[row.argmax()]
        explained = prediction if viewer.target is None else viewer.classes[viewer.target]
        views.append(View(prediction, float(row.max()), explained, heat, box))
    return views
