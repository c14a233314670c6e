"""A finder outlines the training scans that have no mask, so that a locator can learn from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fibonet.data.datamodule import ScanDataModule
from fibonet.data.manifests.masks import Mask
from fibonet.data.outlines import TumourMap, framed, placed
from fibonet.data.preprocessing import Box, Preprocessing
from fibonet.errors import FibonetError
from fibonet.features.extractor import extract, oriented_scans
from fibonet.features.tumour_maps import MapExtractor, as_map, count_learnt
from fibonet.inference.loading import load_network
from fibonet.models import finder
from fibonet.models.hardware import has_native_bf16
from fibonet.readers.reading import Reader

# Above the threshold of an outline: no mask is better to learn from than a wrong one.
_SURE = 0.5
_CANVAS = (256, 256)
_SCANS_AT_ONCE = 4096


def outline_training_scans(name: str, data: ScanDataModule, device: torch.device) -> dict[str, Any] | None:
    """Adds to `data.masks`, and returns the entry `finder` of `metrics.json`. `name` is `shipped` or a run.

    The labels correct the finder: a healthy class is not outlined, and any other scan gets one tumour.
    """
    rows = _rows_to_outline(data)
    if not rows and name == finder.SHIPPED:
        return None
    extractor, sketches = _load(name, data.preprocessing.version, device)
    if not rows:
        return None
    for start in range(0, len(rows), _SCANS_AT_ONCE):
        _outline(extractor, data, rows[start : start + _SCANS_AT_ONCE])
    outlined = data.masks.count_tumours(rows)
    learnt, notes = count_learnt(data.cohort, data.split.rows("test"), sketches)
    data.masks.notes += [
        f"The finder outlined {outlined} of the {len(rows)} training scans without a mask.",
        *notes,
    ]
    return {"without_mask": len(rows), "outlined": outlined, "test_images_learnt": learnt}


def likeliest_tumour(probabilities: TumourMap) -> Mask | None:
    """The region around the peak. Others are mostly ventricles, eyes or vessels. None if there is none."""
    import cv2

    if probabilities.max() <= _SURE:
        return None
    _, regions = cv2.connectedComponents((probabilities > _SURE).astype(np.uint8))
    return regions == regions.flat[probabilities.argmax()]


def _rows_to_outline(data: ScanDataModule) -> list[int]:
    """Without a mask, and not of a class whose masks are all empty."""
    rows, masks = data.split.rows("train"), data.masks
    masked = {data.targets[row] for row in rows if row in masks}
    healthy = masked - {data.targets[row] for row in rows if masks.count_tumours([row])}
    return [row for row in rows if row not in masks and data.targets[row] not in healthy]


def _load(name: str, version: int, device: torch.device) -> tuple[MapExtractor, list[str]]:
    """With the sketches of the scans that it has learnt from."""
    bf16 = has_native_bf16(device)
    if name == finder.SHIPPED:
        preprocessing = Preprocessing(finder.SIZE, version, crop=True)
        return MapExtractor("Finder", finder.Finder(), preprocessing, device, bf16), finder.learnt_sketches()
    if not Path(name).exists():
        raise FibonetError(f"{name} does not exist. Give --finder `shipped`, or a run of `fit`.")
    run = load_network(name, "cpu")
    if not run.locates:
        raise FibonetError(f"{name} has no locator. Give --finder `shipped`, or a run that had masks.")
    checkpoint = run.checkpoint
    preprocessing = Preprocessing(run.preprocessing.size, version, run.preprocessing.crop)
    extractor = MapExtractor(
        "Finder", checkpoint.architecture, preprocessing, device, bf16, checkpoint.weights
    )
    return extractor, run.data.sketches["train"]


def _outline(extractor: MapExtractor, data: ScanDataModule, rows: Sequence[int]) -> None:
    scans, theirs, ours = oriented_scans(data.cohort, rows), extractor.preprocessing, data.preprocessing

    def boxes(content: bytes) -> tuple[Box, Box]:
        box = theirs.box(content)
        return box, box if ours.crop == theirs.crop else ours.box(content)

    vectors = extract(extractor, scans)
    reader = Reader([scan.file for scan in scans], boxes, "Outlining", ours.version)
    for index, (their_box, our_box) in reader:
        tumour = likeliest_tumour(placed(as_map(vectors[index]), their_box, _CANVAS))
        if tumour is not None:
            data.masks[rows[index]] = framed(tumour, our_box, ours.size)
    reader.require_all()
