"""Scans beside their regions."""

from collections.abc import Iterable, Sequence

from matplotlib import colormaps
from PIL import Image

from fibonet.data.catalogue import english_names
from fibonet.data.cohort import Cohort
from fibonet.data.groups import varied
from fibonet.data.slices import read_slice
from fibonet.evaluation.figures import house_style, save_figure
from fibonet.evaluation.sheets import Panel, sheet
from fibonet.features.extractor import Extractor
from fibonet.runs.folder import RunFolder

_SCANS = 6


def draw_regions(
    runs: Iterable[RunFolder], cohort: Cohort, rows: Sequence[int], extractor: Extractor
) -> None:
    scans = [cohort.manifest.scans[row] for row in rows]
    sets = []
    for scan in (scans[index] for index in varied([scan.label for scan in scans], _SCANS)):
        content = read_slice(cohort.manifest.folder / scan.path, cohort.preprocessing.version)
        image = extractor.preprocessing.image(content)
        regions = extractor.embed(image[None]).reshape(len(image) // 2, -1)
        colours = Image.fromarray(colormaps["viridis"]((regions - 1) / (regions.max() - 1 or 1), bytes=True))
        enlarged = colours.resize(image.shape, Image.Resampling.NEAREST)
        sets.append(
            [Panel(Image.fromarray(image), english_names([scan.label])), Panel(enlarged, ["Regions"])]
        )
    with house_style():
        for run in runs:
            save_figure(sheet(sets, "Training scans and their regions"), run.figures / "regions")
