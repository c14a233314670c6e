"""The files that `gradcam` writes for a single scan: its pictures, and its maps as arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fibonet.data.manifests.masks import Mask
from fibonet.data.outlines import placed
from fibonet.data.preprocessing import Pixels
from fibonet.evaluation.figures import TILE
from fibonet.explain.overlays import enlarged, outlined_with_legend, overlay
from fibonet.explain.viewing import View
from fibonet.storage import replacing, write_picture


@dataclass(frozen=True)
class ScanFiles:
    """Writes `pictures`, `arrays`, both or neither below `folder`."""

    folder: Path
    colormap: str
    pictures: bool
    arrays: bool

    def write(self, stem: str, scan: Pixels, view: View, true: Mask | None) -> dict[str, str]:
        """Returns the files' names, by their column in `scans.csv`."""
        names = self._write_pictures(stem, scan, view, true) if self.pictures else {}
        if self.arrays:
            names["arrays"] = f"arrays/{stem}.npz"
            _write_arrays(self.folder / names["arrays"], view, scan.shape)
        return names

    def _write_pictures(self, stem: str, scan: Pixels, view: View, true: Mask | None) -> dict[str, str]:
        names = {"overlay": f"overlays/{stem}.png"}
        write_picture(self.folder / names["overlay"], overlay(scan, view.heat_on(scan.shape), self.colormap))
        if view.outline or true is not None:
            large = enlarged(scan, TILE)
            found = view.outline.mask_on(large.shape) if view.outline else None
            names["outline_overlay"] = f"overlays/{stem}-outline.png"
            write_picture(self.folder / names["outline_overlay"], outlined_with_legend(large, true, found))
        return names


def _write_arrays(path: Path, view: View, shape: tuple[int, ...]) -> None:
    maps = {"heat": view.heat_on(shape)}
    if view.outline:
        maps["tumour_probability"] = placed(view.outline.probabilities, view.outline.box, shape)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **maps)
