"""One scan with a heat map, or with outlines, laid over it."""

import difflib
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from fibonet.data.manifests.masks import Mask
from fibonet.data.preprocessing import Pixels
from fibonet.errors import FibonetError, some
from fibonet.explain.heat import HeatMap
from fibonet.explain.methods import DEFAULT_COLORMAP

# Okabe and Ito's sky blue and orange, which colour-blind readers can tell apart.
TRUE_OUTLINE, FOUND_OUTLINE = "True outline", "Found outline"
_OUTLINE_COLOURS = {TRUE_OUTLINE: "#56b4e9", FOUND_OUTLINE: "#e69f00"}
NOTHING_FOUND = "No tumour found"
# Of a picture's longer side.
_LINE_WIDTH = 1 / 120
_LETTER_HEIGHT = 1 / 30
_LEAST_LINE_PIXELS = 1.3
_LEAST_LETTER_PIXELS = 11
_MOST_OPACITY = 0.6
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_USUAL_COLORMAPS = (DEFAULT_COLORMAP, "viridis", "inferno", "magma", "jet")


def colormap_named(name: str) -> str:
    """Matplotlib's own spelling of `name`."""
    if name in colormaps:
        return name
    known = {own.casefold(): own for own in colormaps}
    if name.casefold() in known:
        return known[name.casefold()]
    close = [known[match] for match in difflib.get_close_matches(name.casefold(), known, 2)]
    suggestions = some(dict.fromkeys([*close, *_USUAL_COLORMAPS]), 7)
    raise FibonetError(
        f"The colour map {name!r} is unknown. Choose one of Matplotlib's, such as {suggestions}."
    )


def enlarged(scan: Pixels, longest: int) -> Pixels:
    """To `longest` a side, if it is smaller. Lines drawn before enlarging would be thick and blurred."""
    if max(scan.shape) >= longest:
        return scan
    return np.asarray(ImageOps.contain(Image.fromarray(scan), (longest, longest), Image.Resampling.BICUBIC))


def overlay(scan: Pixels, heat: HeatMap, colormap: str = DEFAULT_COLORMAP) -> Image.Image:
    # Cold places stay clear, so that the anatomy shows.
    tints = colormaps[colormap](_LEVELS, alpha=_MOST_OPACITY * _LEVELS**0.5, bytes=True)
    tint = Image.fromarray(tints[np.rint(heat * 255).astype(np.uint8)])
    return Image.alpha_composite(Image.fromarray(scan).convert("RGBA"), tint).convert("RGB")


def outlined(scan: Pixels, true: Mask | None = None, found: Mask | None = None) -> Image.Image:
    """Each mask lies over the whole scan, at any resolution."""
    picture = Image.fromarray(scan).convert("RGB")
    for name, mask in ((TRUE_OUTLINE, true), (FOUND_OUTLINE, found)):
        if mask is not None and mask.any():
            picture.paste(_OUTLINE_COLOURS[name], mask=_contour(mask, picture.size))
    return picture


def outline_legend(true: bool, found: bool) -> dict[str, str]:
    """The colour of each kind of outline that is shown."""
    shown = {TRUE_OUTLINE: true, FOUND_OUTLINE: found}
    return {name: colour for name, colour in _OUTLINE_COLOURS.items() if shown[name]}


def outlined_with_legend(scan: Pixels, true: Mask | None, found: Mask | None) -> Image.Image:
    """For a picture that stands alone: each outline is named in its colour, in the top left corner."""
    picture = outlined(scan, true, found)
    legend = outline_legend(true is not None, found is not None)
    if found is not None and not found.any():
        legend[NOTHING_FOUND] = legend.pop(FOUND_OUTLINE)
    return with_legend(picture, legend)


def with_legend(picture: Image.Image, legend: Mapping[str, str]) -> Image.Image:
    """Writes each name in its colour, in the top left corner."""
    height = max(_LEAST_LETTER_PIXELS, round(_LETTER_HEIGHT * max(picture.size)))
    pen = ImageDraw.Draw(picture)
    for line, (name, colour) in enumerate(legend.items()):
        place = height / 2, height / 2 + 1.25 * height * line
        pen.text(place, name, colour, font_size=height, stroke_width=1, stroke_fill="black")
    return picture


def _contour(mask: Mask, size: tuple[int, int]) -> Image.Image:
    """How much of each pixel a line along the mask's edge covers."""
    width = max(_LEAST_LINE_PIXELS, _LINE_WIDTH * max(size))
    resized = np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    # The blur rounds off the steps of the mask's own pixels.
    step = size[0] / mask.shape[1]
    inside = ndimage.gaussian_filter(resized, max(2, width, step) / 2, mode="constant")
    # Half of the peak, so that a tumour smaller than the blur keeps its line.
    height_above_edge = np.abs(inside - inside.max() / 2)
    slope = np.hypot(*np.gradient(inside)) if min(size) > 1 else inside
    distance = height_above_edge / (slope + 1e-9)
    return Image.fromarray(np.rint(255 * np.clip((width + 1) / 2 - distance, 0, 1)).astype(np.uint8))
