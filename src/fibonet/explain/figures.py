"""Heat maps laid over the scans that they explain: one at a time, in a strip, or on sheets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from fibonet.data.manifests.catalogue import english_names
from fibonet.data.preprocessing import Pixels
from fibonet.evaluation.figures import TILE, Panel, house_style, save_figure, sheet, tile
from fibonet.explain.heat import HeatMap
from fibonet.explain.methods import METHODS
from fibonet.explain.scans import Subject
from fibonet.explain.viewing import View, Viewer, Viewing
from fibonet.models import Avg2MaxPool

_COLOUR_MAP = "turbo"
_MOST_OPACITY = 0.6
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
# Cold places stay clear, so that the anatomy shows.
_TINTS = colormaps[_COLOUR_MAP](_LEVELS, alpha=_MOST_OPACITY * _LEVELS**0.5, bytes=True)
_AVG2MAX_SCANS = 3


def overlay(scan: Pixels, heat: HeatMap) -> Image.Image:
    tint = Image.fromarray(_TINTS[np.rint(heat * 255).astype(np.uint8)])
    return Image.alpha_composite(Image.fromarray(scan).convert("RGBA"), tint).convert("RGB")


def avg2max(image: Pixels) -> Image.Image:
    """The scan after Avg-2Max pooling, stretched to the full range."""
    pooled = Avg2MaxPool()(torch.tensor(image, dtype=torch.float32)[None, None])[0, 0].numpy()
    return Image.fromarray(np.rint((pooled - pooled.min()) * 255 / (np.ptp(pooled) or 1)).astype(np.uint8))


def strip(pictures: Sequence[Image.Image], side: int) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(tile(picture, side)) for picture in pictures]))


def draw_sheets(
    folder: Path, sheets: Mapping[str, tuple[str, list[Subject]]], viewers: Mapping[str, Viewer]
) -> None:
    method = METHODS[next(iter(viewers.values())).explainer.method]
    with house_style():
        for stem, (title, subjects) in sheets.items():
            sets, pooled = [], []
            for index, scan, views in Viewing([s.file for s in subjects], list(viewers.values()), TILE):
                label = subjects[index].label
                original = Panel(Image.fromarray(scan), english_names([label]) if label else [])
                sets.append([original])
                pooled.append([original, Panel(avg2max(scan), ["Avg-2Max"])])
                for run, view in zip(viewers, views, strict=True):
                    caption = [run, *_caption(view)] if len(viewers) > 1 else _caption(view)
                    sets[-1].append(Panel(overlay(scan, view.heat_on(scan.shape)), caption))
            save_figure(sheet(sets, f"{title} ({method})", _COLOUR_MAP), folder / stem)
            if stem == "overview":
                figure = sheet(pooled[:_AVG2MAX_SCANS], "Avg-2Max pooling")
                save_figure(figure, folder / "avg2max")


def _caption(view: View) -> list[str]:
    predicted, explained = (english_names([label])[0] for label in (view.prediction, view.explained))
    lines = [f"{view.confidence:.2f} {predicted}"]
    if view.explained != view.prediction:
        lines.append(f"Heat: {explained}")
    return lines
