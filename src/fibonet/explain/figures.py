"""The figures of `gradcam`: galleries, mistakes, an overview, and Avg-2Max."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from fibonet.data.grouping.groups import varied
from fibonet.data.manifests.catalogue import english_names
from fibonet.evaluation.figures import TILE, Panel, house_style, save_figure, sheet
from fibonet.explain.methods import METHODS
from fibonet.explain.overlays import COLOUR_MAP, avg2max, overlay
from fibonet.explain.scans import Subject
from fibonet.explain.viewing import View, Viewer, Viewing

_OVERVIEW_SCANS = 12
_AVG2MAX_SCANS = 3


def choose_sheets(
    predictions: Mapping[Subject, Sequence[str]], count: int
) -> dict[str, tuple[str, list[Subject]]]:
    """The title and the scans of each figure, by file name. Heat maps and confidence have no say in it."""

    def some_of(subjects: Sequence[Subject], most: int) -> list[Subject]:
        return [subjects[row] for row in varied([subject.group for subject in subjects], most)]

    by_class = defaultdict(list)
    for subject, predicted in predictions.items():
        by_class[subject.label or predicted[0]].append(subject)
    classes = sorted(by_class)
    sheets = {}
    for number, (label, name) in enumerate(zip(classes, english_names(classes), strict=True), start=1):
        stem = f"gallery-{number:02}-{file_word(label)}"
        sheets[stem] = (
            name if by_class[label][0].label else f"Predicted: {name}",
            some_of(by_class[label], count),
        )
    firsts = [subjects[0] for _, subjects in sheets.values()]
    sheets["overview"] = "A scan of each class", some_of(firsts, _OVERVIEW_SCANS)
    wrong = [scan for scan, predicted in predictions.items() if scan.label and set(predicted) != {scan.label}]
    if wrong:
        sheets["mistakes"] = "Mistakes", some_of(wrong, count)
    return sheets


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
            save_figure(sheet(sets, f"{title} ({method})", COLOUR_MAP), folder / stem)
            if stem == "overview":
                figure = sheet(pooled[:_AVG2MAX_SCANS], "Avg-2Max pooling")
                save_figure(figure, folder / "avg2max")


def file_word(name: str) -> str:
    """A user's name as a short part of a file name, on any system."""
    return re.sub(r"[^\w+-]+", "_", name).strip("_")[:40]


def _caption(view: View) -> list[str]:
    predicted, explained = (english_names([label])[0] for label in (view.prediction, view.explained))
    lines = [f"{view.confidence:.2f} {predicted}"]
    if view.explained != view.prediction:
        lines.append(f"Heat: {explained}")
    return lines
