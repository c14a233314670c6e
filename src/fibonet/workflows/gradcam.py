"""`gradcam`: heat maps and outlines of one run or several, as figures and as scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fibonet.data.manifests.class_names import matching_class
from fibonet.data.manifests.masks import Mask
from fibonet.data.outlines import dice
from fibonet.errors import FibonetError, some
from fibonet.explain.faithfulness import Falls
from fibonet.explain.figures import draw_sheets
from fibonet.explain.files import ScanFiles
from fibonet.explain.heat import Explainer
from fibonet.explain.localisation import Hit, centre_hit, hit
from fibonet.explain.methods import DEFAULT_COLORMAP, DEFAULT_METHOD, method_named
from fibonet.explain.overlays import colormap_named
from fibonet.explain.scans import Subject, choose_sheets, file_word, given_scans, held_out_scans
from fibonet.explain.summary import Row, summarise
from fibonet.explain.viewing import View, Viewer, Viewing
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor
from fibonet.readers.base import UnreadableImage
from fibonet.readers.reading import describe_unreadable
from fibonet.runs.folder import RunFolder, short_names
from fibonet.storage import PathLike, as_paths, require_free, require_outside, write_json
from fibonet.tables import write_table

FORMAT_VERSION = 1
MAX_RUNS = 12
MAX_COUNT = 60
_LONGEST_OVERLAY = 1024
_COLUMNS = (
    *("run", "path", "label", "group", "prediction", "confidence", "explained", *Hit._fields, "overlay"),
    *(*Falls._fields, "tumour_found", "dice", "outline_overlay", "arrays"),
)
_FIGURES = [f"{name}.{kind}" for name in ("overview", "mistakes", "avg2max") for kind in ("png", "pdf")]


@dataclass(frozen=True)
class Explanation:
    """The content of `gradcam.json`, the rows of `scans.csv`, and their folder, if they were written."""

    summary: dict[str, Any]
    rows: list[dict[str, Any]]
    folder: Path | None


def gradcam(
    runs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    inputs: PathLike | Sequence[PathLike] = (),
    target: str | None = None,
    method: str = DEFAULT_METHOD,
    layer: str | None = None,
    part: Literal["val", "test"] | None = None,
    root: PathLike | None = None,
    count: int = 6,
    accelerator: str = "auto",
    colormap: str = DEFAULT_COLORMAP,
    arrays: bool = False,
) -> Explanation:
    """Explain `inputs` or, without any, the scans that the runs held out.

    Args:
        runs: Run folders or checkpoints of networks.
        output: A new folder for the figures. Without one, only the scores are computed.
        inputs: Image files, folders, or one manifest.
        target: The class to explain. By default the predicted one.
        method: gradcam, gradcam++, hirescam, layercam or xgradcam.
        layer: The module to read. By default the network's own choice.
        part: The held-out set. By default the test set, unless a run has left that alone.
        root: The runs' data, if it has moved.
        count: Scans in each gallery.
        accelerator: cpu, gpu, cuda:N or mps. By default the GPU, if there is one.
        colormap: The heat maps' colours: any of Matplotlib's colour maps.
        arrays: Also save each scan's heat map and tumour probabilities, as a `.npz` file in `output`.
    """
    paths, inputs, method = short_names(as_paths(runs), MAX_RUNS), as_paths(inputs), method_named(method)
    folder = Path(output).expanduser() if output else None
    colormap = colormap_named(colormap)
    if arrays and not folder:
        raise FibonetError("--arrays writes files. Give --output a folder for them.")
    if not 1 <= count <= MAX_COUNT:
        raise FibonetError(f"--count must be from 1 to {MAX_COUNT}.")
    if inputs and (part or root):
        raise FibonetError(
            "--part and --data.root choose among a run's own scans. Leave them out, or --input."
        )
    predictors = {name: load_network(path, accelerator) for name, path in paths.items()}
    records = [predictor.data for predictor in predictors.values()]
    if folder:
        galleries = [file.name for file in folder.glob("gallery-*")]
        require_free(folder, ["gradcam.json", "scans.csv", "overlays", "arrays", *_FIGURES, *galleries])
        for place in (root, *inputs, *(record.source.root for record in records)):
            require_outside(folder, place)
    viewers = {name: _viewer(name, model, method, layer, target) for name, model in predictors.items()}
    if inputs:
        subjects = given_scans(inputs, records)
    else:
        part = part or ("test" if all(map(_is_tested, paths.values())) else "val")
        subjects = held_out_scans(records, part, root)

    scans = [subject.file for subject in subjects]
    viewing = Viewing(scans, list(viewers.values()), _LONGEST_OVERLAY, blanking=True)
    files = ScanFiles(folder, colormap, pictures=bool(inputs), arrays=arrays) if folder else None
    rows, centre = _explain(viewing, subjects, list(viewers), files)
    flat = [row for scan_rows in rows.values() for row in scan_rows]
    summary = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "class": target,
        "scans": part or "input",
        "images": len(rows),
        "layers": {name: viewer.explainer.layer for name, viewer in viewers.items()},
        **summarise(flat, centre),
    }
    if folder and rows:
        predictions = {subject: [row["prediction"] for row in rows[subject]] for subject in rows}
        draw_sheets(folder, choose_sheets(predictions, count), viewers, colormap)
        write_table(folder / "scans.csv", _COLUMNS, ([row.get(name) for name in _COLUMNS] for row in flat))
        write_json(folder / "gradcam.json", summary)
    if viewing.reader.failures:
        rest = f"\nThe other {len(rows)} scans are drawn in {folder}." if folder and rows else ""
        raise FibonetError(describe_unreadable(viewing.reader.failures) + rest)
    return Explanation(summary, flat, folder)


def _viewer(
    name: str, predictor: NetworkPredictor, method: str, layer: str | None, target: str | None
) -> Viewer:
    checkpoint, classes = predictor.checkpoint, predictor.classes
    chosen = matching_class(target, classes) if target else None
    if target and not chosen:
        raise FibonetError(f"{name} has no class {target!r}. It has {some(classes, 10)}.")
    preprocessing = predictor.data.preprocessing
    try:
        layer = layer or checkpoint.architecture.heat_layer
        explainer = Explainer(predictor.network, preprocessing.size, method, layer)
    except FibonetError as error:
        raise FibonetError(f"{name}: {error}") from error
    number = classes.index(chosen) if chosen else None
    locate = predictor.locate_images if predictor.locates else None
    return Viewer(explainer, preprocessing, classes, predictor.predict_images, number, locate)


def _is_tested(run: Path) -> bool:
    """Until then, looking at test scans could steer the choice of a model."""
    home = RunFolder(run) if run.is_dir() else RunFolder.holding(run)
    return bool(home and home.finished and "test" in home.read_metrics())


def _explain(
    viewing: Viewing, subjects: Sequence[Subject], runs: Sequence[str], files: ScanFiles | None
) -> tuple[dict[Subject, list[Row]], list[Row]]:
    """Each scan's rows, and the centre guess's rows for the scans that are scored on their masks."""
    rows: dict[Subject, list[Row]] = {}
    centre = []
    for index, picture, views in viewing:
        subject, scan, true = subjects[index], picture.backdrop, None
        try:
            true = subject.tumour(scan.shape, viewing.reader.version)
        except UnreadableImage as error:
            # A training scan's mask is only drawn, so no score goes missing with it.
            if not subject.was_trained_on:
                viewing.reader.failures[subject.mask or subject.file] = str(error)
        scored = None if subject.was_trained_on else true
        if scored is not None:
            centre.append({"group": subject.group, **centre_hit(scored)._asdict()})
        word = file_word(subject.file.name if "#" in subject.file.name else subject.file.stem)
        for number, (run, view) in enumerate(zip(runs, views, strict=True), start=1):
            row = _row(run, subject, view, scored)
            if files:
                suffix = f"-run{number}" if len(runs) > 1 else ""
                row |= files.write(f"{index + 1:04}-{word}{suffix}", scan, view, true)
            rows.setdefault(subject, []).append(row)
    return rows, centre


def _row(run: str, subject: Subject, view: View, true: Mask | None) -> Row:
    row: Row = {"run": run, "path": subject.path, "label": subject.label, "group": subject.group}
    row |= {"prediction": view.prediction, "confidence": view.confidence, "explained": view.explained}
    if view.falls:
        row |= view.falls._asdict()
    if view.outline:
        row["tumour_found"] = view.outline.is_found
    if true is not None:
        row |= hit(view.heat_on(true.shape), true)._asdict()
        if view.outline:
            row["dice"] = dice(view.outline.mask_on(true.shape), true)
    return row
