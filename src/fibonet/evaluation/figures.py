"""Charts and sheets of pictures, in one style. Nothing here touches pyplot or its global state."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageOps

from fibonet.evaluation.calibration import reliability
from fibonet.evaluation.fonts import add_fallback_fonts
from fibonet.evaluation.metrics import Interval
from fibonet.runs.history import Curves
from fibonet.runs.predictions import Predictions
from fibonet.storage import replacing
from fibonet.tables import one_line

_STYLE: Any = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A `$` in a class name is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    # Many publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES: Any = ("-", "--", ":", "-.")
_DIAGONAL: Any = {"color": "#999", "linewidth": 0.6, "linestyle": "--"}
_COLUMN_INCHES = 3.4
_DPI = 300
_MOST_NUMBERED_CLASSES = 60
# Not `train/loss`, whose smoothing, weights or teacher set it on another scale than `val/loss`.
_CURVE_COLUMNS = {
    "cross-entropy": {"train": "train/cross_entropy", "val": "val/loss"},
    "accuracy": {"train": "train/accuracy", "val": "val/accuracy"},
}
# A sheet of pictures, in pixels where no other unit is named.
# They are saved pixel for pixel, as resampling would make thin outlines jagged.
TILE = 330
_GAP = 10
_CAPTION = 116
_CAPTION_LETTERS = 25
_TITLE_INCHES, _BAR_INCHES = 0.3, 0.3
_SHEET_COLUMNS = 6


class Panel(NamedTuple):
    picture: Image.Image
    caption: Sequence[str]


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # `add_fallback_fonts` says it once, with the remedy.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Writes a PDF and a PNG, and returns the PNG."""
    add_fallback_fonts(figure)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    # The layout is settled, and solving it again would take as long as drawing.
    figure.set_layout_engine(None)
    with replacing(stem.with_suffix(".pdf")) as draft:
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    with replacing(stem.with_suffix(".png")) as draft:
        draft.write_bytes(png.getvalue())
    return png.getvalue()


def learning_curves(members: Sequence[Curves]) -> Figure:
    """Training and validation, with a line for each run of a series."""
    named = {"Training": ("train", members)}
    if any(curves.get("val/accuracy") for curves in members):
        named["Validation"] = "val", members
    return _curves(named, "")


def compared_curves(runs: Mapping[str, Sequence[Curves]]) -> Figure:
    return _curves({name: ("val", members) for name, members in runs.items()}, "validation ")


def confusion_matrix(counts: Sequence[Sequence[int]], names: Sequence[str]) -> Figure:
    matrix, many = np.array(counts), len(names) > 15
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    side = min(9.0, max(_COLUMN_INCHES, 1.6 + 0.17 * len(names), 1.6 + 0.3 * min(len(names), 15)))
    figure, (axes,) = _figure(side, side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.spines[:].set_visible(True)
    if len(names) <= _MOST_NUMBERED_CLASSES:
        labels, size = [short_name(name) for name in names], 6.5 if many else 8
        axes.set_xticks(range(len(names)), labels, rotation=60, ha="right", rotation_mode="anchor", size=size)
        axes.set_yticks(range(len(names)), labels, size=size)
        for row, column in zip(*matrix.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = axes.text(column, row, matrix[row, column], ha="center", va="center", color=colour)
            text.set(size=5.5 if many else 8, in_layout=False)
    return figure


def roc_curves(predictions: Predictions, names: Sequence[str], areas: Sequence[float | None]) -> Figure:
    """One class against the rest. Too many for a legend are drawn faint, under their mean."""
    figure, (axes,) = _figure(_COLUMN_INCHES, _COLUMN_INCHES)
    axes.plot([0, 1], [0, 1], **_DIAGONAL)
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    targets, grid = predictions.targets, np.linspace(0, 1, 201)
    scored = {number: area for number, area in enumerate(areas) if area is not None}
    lines: dict[Line2D, str] = {}
    heights = []
    for number, area in scored.items():
        levels = np.unique(-predictions.probabilities[:, number], return_inverse=True)[1]
        false, true = (
            np.append(0, np.bincount(levels, rows).cumsum() / rows.sum())
            for rows in (targets != number, targets == number)
        )
        heights.append(np.interp(grid, false, true))
        if len(scored) <= len(_COLOURS):
            line = axes.plot(false, true, color=_COLOURS[len(lines)], linewidth=1.2)[0]
            lines[line] = f"{short_name(names[number])} (AUC {area:.3f})"
        else:
            axes.plot(false, true, color="#bbb", linewidth=0.4)
    if scored and not lines:
        mean = axes.plot(np.append(0, grid), np.append(0, np.mean(heights, axis=0)), color=_COLOURS[0])[0]
        lines[mean] = f"Mean of {len(scored)} classes (AUC {np.mean(list(scored.values())):.3f})"
    axes.legend(list(lines), list(lines.values()), loc="lower right", fontsize=7)
    return figure


def reliability_diagram(predictions: Predictions) -> Figure:
    confidence, accuracy, rows = reliability(predictions.targets, predictions.probabilities)
    figure, (axes,) = _figure(_COLUMN_INCHES, _COLUMN_INCHES)
    axes.plot([0, 1], [0, 1], **_DIAGONAL)
    bars = axes.bar(confidence, rows / rows.sum(), width=0.03, color="#ccc")
    (line,) = axes.plot(confidence, accuracy, "o-", color=_COLOURS[0], markersize=3, linewidth=1.2)
    axes.set(xlabel="Confidence", ylabel="Accuracy, and share of the images")
    axes.legend([line, bars], ["Accuracy", "Share of the images"], loc="upper left", fontsize=7)
    return figure


def score_intervals(scores: Mapping[str, tuple[float, Interval]], label: str) -> Figure:
    figure, (axes,) = _figure(1.5 * _COLUMN_INCHES, min(40, 0.9 + 0.22 * len(scores)))
    for place, (value, interval) in enumerate(scores.values()):
        axes.plot(interval or [value, value], [place, place], color=_COLOURS[0])
        axes.plot(value, place, "o", color=_COLOURS[0], markersize=4)
    axes.set_yticks(range(len(scores)), [short_name(name) for name in scores])
    axes.set(xlabel=label, ylim=(len(scores) - 0.5, -0.5))
    return figure


def ranked_scores(scores: Mapping[str, Mapping[str, float]], marked: str) -> Figure:
    """A panel for each metric, with the names in its order."""
    rows = max(map(len, scores.values()))
    figure = Figure((2 * _COLUMN_INCHES, (0.6 + 0.13 * rows) * len(scores) / 2), layout="constrained")
    for axes, (label, values) in zip(figure.subplots(len(scores) // 2, 2).flat, scores.items(), strict=True):
        names = sorted(values, key=values.__getitem__)
        axes.scatter(
            [values[name] for name in names], range(rows), 12, [_COLOURS[name == marked] for name in names]
        )
        axes.set_yticks(range(rows), [short_name(name) for name in names], size=6.5)
        axes.set(xlabel=label, ylim=(-0.7, rows - 0.3), axisbelow=True)
        axes.grid(axis="y", color="#eee")
    return figure


def score_bars(scores: Mapping[str, Sequence[float]], metrics: Sequence[str], label: str) -> Figure:
    """For each run, a bar for each of `metrics`."""
    figure, (axes,) = _figure(1.5 * _COLUMN_INCHES, min(40, 1.1 + 0.36 * len(scores)))
    places, height = np.arange(len(scores)), 0.8 / len(metrics)
    for number, values in enumerate(zip(*scores.values(), strict=True)):
        axes.barh(places - 0.4 + height * (number + 0.5), values, height, color=_COLOURS[number])
    axes.set_yticks(places, [short_name(name) for name in scores])
    axes.set(xlabel=label, xlim=(0, 1), ylim=(len(scores) - 0.5, -0.5))
    figure.legend(metrics, loc="outside lower center", ncols=len(metrics))
    return figure


def tile(picture: Image.Image, side: int) -> Image.Image:
    """A square that holds the picture in its own proportions."""
    return ImageOps.pad(picture.convert("RGB"), (side, side), Image.Resampling.BILINEAR)


def sheet(
    sets: Sequence[Sequence[Panel]],
    title: str,
    heat_colours: str | None = None,
    lines: Mapping[str, str] | None = None,
) -> Figure:
    """Each set, such as a scan and its overlays, stays in one row. Short sets share a row.

    `heat_colours` is the colour map for a colour bar, and `lines` has the colour of each line in a legend.
    """
    size = len(sets[0])
    rows = -(-len(sets) // max(1, _SHEET_COLUMNS // size))
    columns = size * -(-len(sets) // rows)
    panels = [panel for panel_set in sets for panel in panel_set]
    across, down = TILE + _GAP, TILE + _CAPTION
    mosaic = Image.new("RGB", (columns * across, -(-len(panels) // columns) * down), "white")

    width, height = (side / _DPI for side in mosaic.size)
    bar = _BAR_INCHES if heat_colours or lines else 0
    whole = height + _TITLE_INCHES + bar
    figure = Figure((width, whole))
    # One Axes for all: making one for each picture takes longer than the heat maps do.
    axes = figure.add_axes((0, bar / whole, 1, height / whole))
    for place, (picture, caption) in enumerate(panels):
        left, top = place % columns * across + _GAP // 2, place // columns * down
        mosaic.paste(tile(picture, TILE), (left, top))
        text = "\n".join(short_name(line, _CAPTION_LETTERS) for line in caption)
        axes.text(left + TILE / 2, top + TILE + _GAP / 2, text, ha="center", va="top", size=6, linespacing=1)
    axes.imshow(np.asarray(mosaic), interpolation="none")
    axes.set_axis_off()
    figure.text(0.5, 1 - _TITLE_INCHES / 2 / whole, one_line(title), ha="center", va="center")
    # The legend and the colour bar meet in the middle. A colour bar alone is centred.
    if lines:
        handles = [Line2D([], [], color=colour, linewidth=1.2) for colour in lines.values()]
        corner = 0.5 - 0.35 / width, 0.2 / whole
        figure.legend(handles, list(lines), loc="center right", bbox_to_anchor=corner, fontsize=6)
    if heat_colours:
        start = 0.5 - (0.2 if lines else 0.6) / width
        scale = figure.add_axes((start, 0.22 / whole, 1.2 / width, 0.07 / whole))
        figure.colorbar(ScalarMappable(cmap=heat_colours), scale, orientation="horizontal", ticks=[])
        scale.set_xlabel("Heat, each map's least to most", size=6)
    return figure


def short_name(name: str, most: int = 32) -> str:
    text = one_line(name)
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def _curves(named: Mapping[str, tuple[str, Sequence[Curves]]], prefix: str) -> Figure:
    figure, panels = _figure(2 * _COLUMN_INCHES, 2.5 + 0.16 * len(named) / 2, columns=2)
    styles: list[Any] = [
        {"color": _COLOURS[i % len(_COLOURS)], "linestyle": _DASHES[i // len(_COLOURS) % len(_DASHES)]}
        for i in range(len(named))
    ]
    for axes, (label, columns) in zip(panels, _CURVE_COLUMNS.items(), strict=True):
        for (part, members), style in zip(named.values(), styles, strict=True):
            for curves in members:
                values = curves.get(columns[part], {})
                marker, width = "o" if len(values) == 1 else "", 1.2 if len(members) == 1 else 0.6
                axes.plot(list(values), list(values.values()), marker=marker, linewidth=width, **style)
        axes.set(xlabel="Epoch", ylabel=(prefix + label).capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(handles, [short_name(name) for name in named], loc="outside lower center", ncols=2)
    return figure


def _figure(width: float, height: float, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])
