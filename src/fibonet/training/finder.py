"""A finder outlines the training scans that have no mask, so that a locator can learn from them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fibonet.data.datamodule import ScanDataModule
from fibonet.data.grouping.fingerprints import identity
from fibonet.data.manifests.masks import Mask
from fibonet.data.outlines import TumourMap, framed, placed
from fibonet.data.preprocessing import Box, Preprocessing
from fibonet.data.record import BY_FINDER
from fibonet.errors import FibonetError, some
from fibonet.features.extractor import extract, oriented_scans, sequence_notes_for
from fibonet.features.tumour_maps import MapExtractor, as_map
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor
from fibonet.models import finder
from fibonet.models.hardware import has_native_bf16
from fibonet.readers.reading import Reader

log = logging.getLogger(__name__)

# Above the threshold of an outline: no mask is better to learn from than a wrong one.
_SURE = 0.5
_CANVAS = (256, 256)
_SCANS_AT_ONCE = 4096


def outline_training_scans(name: str, data: ScanDataModule, device: torch.device) -> None:
    """Adds to `data.masks`, and to its notes. `name` is `shipped` or a run.

    The labels correct the finder: a healthy class is not outlined, and any other scan gets one tumour.
    """
    rows = [row for row in data.split.rows("train") if row not in data.masks]
    if not rows and name == finder.SHIPPED:
        return
    extractor, sketches = _load(name, data.preprocessing, device)
    if not rows:
        return
    own, given = extractor.preprocessing.sequences, data.preprocessing.sequences
    data.masks.notes += sequence_notes_for(f"The finder {name}", own, given)
    healthy = some(data.record.healthy, 10) or "none"
    log.info("Classes without a tumour: %s. If that is wrong, name them in --data.healthy.", healthy)
    for start in range(0, len(rows), _SCANS_AT_ONCE):
        _outline(extractor, data, rows[start : start + _SCANS_AT_ONCE])
    data.record, data.finder = data.record.having_met({BY_FINDER: sketches}), identity(sketches)
    data.masks.notes.append(
        f"The finder outlined {data.masks.count_tumours(rows)} of the {len(rows)} training scans without a "
        f"mask. Classes without a tumour: {healthy}."
    )
    if not data.masks.count_tumours(data.split.rows("train")):
        data.masks.notes.append("No training scan has an outline, so the network has no locator.")


def load_finder_run(path: str) -> NetworkPredictor:
    if not Path(path).expanduser().exists():
        raise FibonetError(f"{path} does not exist. Give --finder `shipped`, or a run of `fit`.")
    run = load_network(path, "cpu")
    if not run.locates:
        raise FibonetError(f"{path} has no locator. Give --finder `shipped`, or a run that had masks.")
    return run


def likeliest_tumour(probabilities: TumourMap) -> Mask | None:
    """The region around the peak. Others are mostly ventricles, eyes or vessels. None if there is none."""
    import cv2

    if probabilities.max() <= _SURE:
        return None
    _, regions = cv2.connectedComponents((probabilities > _SURE).astype(np.uint8))
    return regions == regions.flat[probabilities.argmax()]


def _load(name: str, ours: Preprocessing, device: torch.device) -> tuple[MapExtractor, list[str]]:
    """With the sketches of the scans that it has learnt from."""
    bf16 = has_native_bf16(device)
    if name == finder.SHIPPED:
        preprocessing = replace(ours, size=finder.SIZE, crop=True)
        extractor = MapExtractor("Finder", finder.Finder(), preprocessing, device, bf16, is_grey=True)
        return extractor, finder.learnt_sketches()
    run = load_finder_run(name)
    checkpoint = run.checkpoint
    preprocessing = replace(run.preprocessing, version=ours.version)
    extractor = MapExtractor(
        "Finder", checkpoint.architecture, preprocessing, device, bf16, checkpoint.weights
    )
    return extractor, [*run.data.sketches["train"], *run.data.sketches.get(BY_FINDER, ())]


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
