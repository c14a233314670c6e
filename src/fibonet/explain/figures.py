"""Several scans with their outlines and heat maps: in a strip, or on sheets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fibonet.data.manifests.catalogue import english_names
from fibonet.data.manifests.masks import Mask
from fibonet.data.preprocessing import Pixels
from fibonet.evaluation.figures import TILE, Panel, house_style, save_figure, sheet, tile
from fibonet.explain.methods import METHODS
from fibonet.explain.overlays import (
    FOUND_OUTLINE,
    NOTHING_FOUND,
    enlarged,
    outline_legend,
    outlined,
    overlay,
    with_legend,
)
from fibonet.explain.pictures import ScanPicture
from fibonet.explain.scans import Subject
from fibonet.explain.viewing import View, Viewer, Viewing
from fibonet.models import Avg2MaxPool
from fibonet.readers.base import UnreadableImage

_AVG2MAX_SCANS = 3


def avg2max(image: Pixels) -> Image.Image:
    """The scan after Avg-2Max pooling, stretched to the full range."""
    pooled = Avg2MaxPool()(torch.tensor(image, dtype=torch.float32)[None, None])[0, 0].numpy()
    return Image.fromarray(np.rint((pooled - pooled.min()) * 255 / (np.ptp(pooled) or 1)).astype(np.uint8))


def strip(pictures: Sequence[Image.Image], side: int) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(tile(picture, side)) for picture in pictures]))


def sequence_strips(pictures: Sequence[ScanPicture], side: int) -> Image.Image:
    """A strip for each sequence, one below the other. Its first tile bears its name."""
    strips = []
    for planes, name in zip_longest(
        zip(*(scan.planes for scan in pictures), strict=True), pictures[0].sequences
    ):
        tiles = [tile(Image.fromarray(enlarged(plane, side)), side) for plane in planes]
        if name:
            with_legend(tiles[0], {name: "white"})
        strips.append(np.asarray(strip(tiles, side)))
    return Image.fromarray(np.vstack(strips))


def draw_sheets(
    folder: Path,
    sheets: Mapping[str, tuple[str, list[Subject]]],
    viewers: Mapping[str, Viewer],
    colormap: str,
) -> None:
    locates = any(viewer.locate for viewer in viewers.values())
    with house_style():
        for stem, (title, subjects) in sheets.items():
            viewing = Viewing([subject.file for subject in subjects], list(viewers.values()), TILE)
            sets, pooled, has_masks = [], [], False
            for index, picture, views in viewing:
                subject, scan, true = subjects[index], picture.backdrop, None
                # The scoring names a mask that cannot be used.
                with suppress(UnreadableImage):
                    true = subject.tumour(scan.shape, viewing.reader.version)
                has_masks |= true is not None
                label = english_names([subject.label]) if subject.label else []
                answers = _answer_panels(enlarged(scan, TILE), true, views, viewers, colormap)
                sets.append([*_scan_panels(picture, label, true), *answers])
                pooled.append([Panel(Image.fromarray(scan), label), Panel(avg2max(scan), ["Avg-2Max"])])
            save_figure(sheet(sets, title, colormap, outline_legend(has_masks, locates)), folder / stem)
            if stem == "overview":
                save_figure(sheet(pooled[:_AVG2MAX_SCANS], "Avg-2Max pooling"), folder / "avg2max")


def _scan_panels(picture: ScanPicture, label: Sequence[str], true: Mask | None) -> list[Panel]:
    return [
        Panel(outlined(enlarged(plane, TILE), true), caption) for plane, caption in picture.captioned(label)
    ]


def _answer_panels(
    scan: Pixels,
    true: Mask | None,
    views: Sequence[View],
    viewers: Mapping[str, Viewer],
    colormap: str,
) -> list[Panel]:
    """For each run, its outline and its heat map. Apart, as they answer different questions."""
    panels = []
    for (run, viewer), view in zip(viewers.items(), views, strict=True):
        heading = [run] if len(viewers) > 1 else []
        if view.outline:
            picture = outlined(scan, true, view.outline.mask_on(scan.shape))
            panels.append(
                Panel(picture, [*heading, FOUND_OUTLINE if view.outline.is_found else NOTHING_FOUND])
            )
        picture = overlay(scan, view.heat_on(scan.shape), colormap)
        panels.append(Panel(picture, [*heading, *_heat_caption(view, viewer.explainer.method)]))
    return panels


def _heat_caption(view: View, method: str) -> list[str]:
    predicted, explained = (english_names([label])[0] for label in (view.prediction, view.explained))
    lines = [f"{METHODS[method]} heat map", f"{explained} ({view.probability:.0%})"]
    if view.explained != view.prediction:
        lines.append(f"Predicted: {predicted}")
    return lines
