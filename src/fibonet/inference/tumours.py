"""The answers of a model that locates: besides each class, whether a tumour is found, and its area."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.familiarity import Familiarity, traits
from fibonet.data.manifests.masks import masks_among
from fibonet.data.outlines import Outline, TumourMap
from fibonet.data.preprocessing import Box, Pixels, Preprocessing
from fibonet.inference.outline_files import OutlineFiles, require_room
from fibonet.inference.predictor import Answers, Finding
from fibonet.inference.slices import Readings, counting_missing_sequences, slice_and_volume_answers
from fibonet.readers.inputs import find_inputs
from fibonet.readers.pictures import upright_shape
from fibonet.readers.reading import Reader
from fibonet.readers.sources import SliceSources
from fibonet.runs.predictions import Probabilities

_COUNTING_SIDE = 256
# Fewer cells of that grid would give too rough an area.
_LEAST_COUNT = 200

LocateImages = Callable[[Iterable[Pixels]], Iterator[tuple[Probabilities, TumourMap]]]


class _Original(NamedTuple):
    """A slice in its full size, of which the model sees the `box`."""

    path: Path
    shape: tuple[int, int]
    box: Box
    is_blank: bool


def located_answers(
    inputs: Sequence[Path],
    locate_images: LocateImages,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    familiarity: Familiarity | None,
    folder: Path | None,
) -> Answers:
    """The outlines are written into `folder`, if there is one."""
    found = find_inputs(inputs, preprocessing.version, masks_among, preprocessing.sequences)
    sources = SliceSources(preprocessing.version)
    files = OutlineFiles(folder, found, sources) if folder else None
    if files:
        require_room(files.folder, inputs, files.names)

    def prepared(content: bytes) -> tuple[Pixels, Box, tuple[int, int]]:
        return *preprocessing.image_and_box(content), upright_shape(content)

    reader = Reader(list(found.names), prepared, "Predicting", preprocessing.version)
    # The model reads ahead of its answers.
    waiting: deque[_Original] = deque()
    all_traits = []

    def images() -> Iterator[Pixels]:
        for index, (image, box, shape) in reader:
            all_traits.append(traits(image))
            blank = is_blank(image, all_traits[-1], familiarity)
            waiting.append(_Original(reader.paths[index], shape, box, blank))
            yield image

    blocks, findings = [np.empty((0, len(classes)), np.float32)], []
    for probabilities, maps in locate_images(counting_missing_sequences(images())):
        blocks.append(probabilities)
        findings += [_finding(waiting.popleft(), tumour_map, sources, files) for tumour_map in maps]
    if files:
        files.finish()
    readings = Readings(np.concatenate(blocks), all_traits, reader.failures, findings)
    return slice_and_volume_answers(
        found, readings, classes, familiarity, files.of_volumes if files else None
    )


def is_blank(image: Pixels, its_traits: NDArray[np.float32], familiarity: Familiarity | None) -> bool:
    """Empty, or only the noise of the air, which the preprocessing stretches until a locator sees things."""
    return not image.any() or bool(familiarity and familiarity.are_noise(its_traits[None])[0])


def _finding(
    original: _Original, tumour_map: TumourMap, sources: SliceSources, files: OutlineFiles | None
) -> Finding:
    outline = Outline(tumour_map, original.box)
    is_found = not original.is_blank and outline.is_found
    if files:
        mask = outline.mask_on(original.shape) if is_found else np.zeros(original.shape, bool)
        files.add(original.path, mask)
        pixels, name = int(np.count_nonzero(mask)), files.of_slices[original.path]
    else:
        pixels, name = _area(outline, original.shape) if is_found else 0, ""
    source = sources.of(original.path)
    pixel_area = source.block.pixel_area if source else None
    mm2 = None if pixel_area is None else pixels * pixel_area
    return Finding(is_found, pixels, mm2, outline.extent * is_found, name)


def _area(outline: Outline, shape: tuple[int, int]) -> int:
    """Counted on a coarser grid for a large scan, whose full mask would take as long as the network."""
    coarse = tuple(min(side, _COUNTING_SIDE) for side in shape)
    count = np.count_nonzero(outline.mask_on(coarse))
    if count < _LEAST_COUNT and coarse != shape:
        return int(np.count_nonzero(outline.mask_on(shape)))
    return round(int(count) * math.prod(shape) / math.prod(coarse))
