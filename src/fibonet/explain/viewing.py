"""Scan files through several networks at once, with each map put back on the original."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.outlines import Outline, TumourMap, placed
from fibonet.data.preprocessing import Box, Pixels, Preprocessing
from fibonet.errors import FibonetError
from fibonet.explain.faithfulness import Falls, falls
from fibonet.explain.heat import Explainer, HeatMap
from fibonet.explain.pictures import ScanPicture
from fibonet.readers.base import COLOURS
from fibonet.readers.reading import Reader
from fibonet.runs.predictions import Probabilities

_SCANS_AT_ONCE = 32


@dataclass(frozen=True)
class Viewer:
    """A trained network. `target` is the class to explain; None for the predicted one.

    `locate` is for a network with a locator, and yields batches of its answers and tumour maps.
    """

    explainer: Explainer
    preprocessing: Preprocessing
    classes: list[str]
    predict: Callable[[Pixels], Probabilities]
    target: int | None = None
    locate: Callable[[Pixels], Iterator[tuple[Probabilities, TumourMap]]] | None = None


@dataclass(frozen=True)
class View:
    """What one network makes of one scan. `probability` is that of the `explained` class."""

    prediction: str
    confidence: float
    explained: str
    probability: float
    heat: HeatMap
    box: Box
    outline: Outline | None
    falls: Falls | None

    def heat_on(self, shape: tuple[int, ...]) -> HeatMap:
        return placed(self.heat, self.box, shape)


class Viewing:
    """Yields each readable file's index, its picture of up to `longest` a side, and each viewer's view.

    With `blanking` the views have their `falls`, at the cost of two more predictions for each.
    """

    def __init__(
        self, files: Sequence[Path], viewers: Sequence[Viewer], longest: int, blanking: bool = False
    ) -> None:
        self.blanking = blanking
        self.viewers = viewers
        kinds = {viewer.preprocessing for viewer in viewers}
        sequences = _sequences_of(kinds)

        def prepare(content: bytes) -> tuple[ScanPicture, dict[Preprocessing, tuple[Pixels, Box]]]:
            picture = ScanPicture.of_file(content, sequences, longest)
            return picture, {kind: kind.image_and_box(content) for kind in kinds}

        _require_read_alike(files, {kind.version for kind in kinds})
        self.reader = Reader(files, prepare, "Explaining", viewers[0].preprocessing.version)

    def __iter__(self) -> Iterator[tuple[int, ScanPicture, list[View]]]:
        for batch in batched(self.reader, _SCANS_AT_ONCE, strict=False):
            by_viewer = [
                _views(viewer, [inputs[viewer.preprocessing] for _, (_, inputs) in batch], self.blanking)
                for viewer in self.viewers
            ]
            for (index, (picture, _)), *views in zip(batch, *by_viewer, strict=True):
                yield index, picture, views


def _sequences_of(kinds: Collection[Preprocessing]) -> tuple[str, ...]:
    """All that any of the networks reads. Only colours are picked by name; a stack is read by its order."""
    lists = {kind.sequences for kind in kinds} - {()}
    names = {name for sequences in lists for name in sequences}
    if names <= set(COLOURS):
        return tuple(colour for colour in COLOURS if colour in names)
    if len(lists) > 1:
        read = " and ".join(",".join(sequences) for sequences in sorted(lists))
        raise FibonetError(f"The runs read different sequences: {read}. Explain them one at a time.")
    return lists.pop()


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


def _views(viewer: Viewer, inputs: Sequence[tuple[Pixels, Box]], blanking: bool) -> list[View]:
    images = np.stack([image for image, _ in inputs])
    # The run's own answer, which flip averaging can set apart from the explained pass.
    probabilities, tumour_maps = _answers(viewer, images)
    predicted = probabilities.argmax(axis=1).tolist()
    targets = predicted if viewer.target is None else [viewer.target] * len(images)
    maps = viewer.explainer.explain(images, targets)
    all_falls = falls(viewer.predict, images, maps, targets, probabilities) if blanking else None
    return [
        View(
            prediction=viewer.classes[predicted[row]],
            confidence=float(probabilities[row].max()),
            explained=viewer.classes[targets[row]],
            probability=float(probabilities[row, targets[row]]),
            heat=maps[row],
            box=box,
            outline=None if tumour_maps is None else Outline(tumour_maps[row], box),
            falls=all_falls[row] if all_falls else None,
        )
        for row, (_, box) in enumerate(inputs)
    ]


def _answers(viewer: Viewer, images: Pixels) -> tuple[Probabilities, TumourMap | None]:
    if not viewer.locate:
        return viewer.predict(images), None
    probabilities, tumour_maps = zip(*viewer.locate(images), strict=True)
    return np.concatenate(probabilities), np.concatenate(tumour_maps)
