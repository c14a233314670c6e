"""`gradcam`: heat maps of one run or several, as figures and as scores against tumour masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fibonet.data.manifests.class_names import matching_class
from fibonet.data.manifests.masks import Mask, have_same_proportions, read_mask
from fibonet.errors import FibonetError, some
from fibonet.explain.figures import draw_sheets, overlay
from fibonet.explain.heat import Explainer
from fibonet.explain.localisation import Hit, centre_hit, hit, summarise
from fibonet.explain.methods import DEFAULT_METHOD, method_named
from fibonet.explain.scans import Subject, choose_sheets, file_word, given_scans, held_out_scans
from fibonet.explain.viewing import Viewer, Viewing
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor
from fibonet.readers.base import UnreadableImage
from fibonet.readers.reading import describe_unreadable
from fibonet.runs.folder import RunFolder, short_names
from fibonet.storage import PathLike, as_paths, require_free, require_outside, write_json, write_picture
from fibonet.tables import write_table

FORMAT_VERSION = 1
MAX_RUNS = 12
MAX_COUNT = 60
_LONGEST_OVERLAY = 1024
_COLUMNS = ("run", "path", "label", "group", "prediction", "confidence", "explained", *Hit._fields, "overlay")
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
    """
    paths, inputs, method = short_names(as_paths(runs), MAX_RUNS), as_paths(inputs), method_named(method)
    folder = Path(output).expanduser() if output else None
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
        require_free(folder, ["gradcam.json", "scans.csv", "overlays", *_FIGURES, *galleries])
        for place in (root, *inputs, *(record.source.root for record in records)):
            require_outside(folder, place)
    viewers = {name: _viewer(name, model, method, layer, target) for name, model in predictors.items()}
    if inputs:
        subjects = given_scans(inputs, records)
    else:
        part = part or ("test" if all(map(_is_tested, paths.values())) else "val")
        subjects = held_out_scans(records, part, root)

    viewing = Viewing([subject.file for subject in subjects], list(viewers.values()), _LONGEST_OVERLAY)
    rows, centre = _explain(viewing, subjects, list(viewers), folder if inputs else None)
    summary = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "class": target,
        "scans": part or "input",
        "images": len(rows),
        "layers": {name: viewer.explainer.layer for name, viewer in viewers.items()},
        "localisation": _localisation(rows, centre),
    }
    flat = [row for scan_rows in rows.values() for row in scan_rows]
    if folder and rows:
        predictions = {subject: [row["prediction"] for row in rows[subject]] for subject in rows}
        draw_sheets(folder, choose_sheets(predictions, count), viewers)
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
    return Viewer(explainer, preprocessing, classes, predictor.predict_images, number)


def _is_tested(run: Path) -> bool:
    """Until then, looking at test scans could steer the choice of a model."""
    home = RunFolder(run) if run.is_dir() else RunFolder.holding(run)
    return bool(home and home.finished and "test" in home.read_metrics())


def _explain(
    viewing: Viewing, subjects: Sequence[Subject], runs: Sequence[str], folder: Path | None
) -> tuple[dict[Subject, list[dict[str, Any]]], dict[Subject, Hit]]:
    """Each scan's rows, and the centre guess for those with a tumour. `folder` gets every overlay."""
    rows: dict[Subject, list[dict[str, Any]]] = {}
    centre = {}
    for index, scan, views in viewing:
        subject = subjects[index]
        mask = None
        try:
            mask = _tumour(subject, scan.shape, viewing.reader.version)
        except UnreadableImage as error:
            viewing.reader.failures[subject.mask or subject.file] = str(error)
        if mask is not None:
            centre[subject] = centre_hit(mask)
        for number, (run, view) in enumerate(zip(runs, views, strict=True), start=1):
            row = {"run": run, "path": subject.path, "label": subject.label, "group": subject.group}
            row |= {name: getattr(view, name) for name in ("prediction", "confidence", "explained")}
            if mask is not None:
                row |= hit(view.heat_on(mask.shape), mask)._asdict()
            if folder:
                word = file_word(subject.file.name if "#" in subject.file.name else subject.file.stem)
                suffix = f"-run{number}" if len(runs) > 1 else ""
                row["overlay"] = file = f"overlays/{index + 1:04}-{word}{suffix}.png"
                write_picture(folder / file, overlay(scan, view.heat_on(scan.shape)))
            rows.setdefault(subject, []).append(row)
    return rows, centre


def _tumour(subject: Subject, shape: tuple[int, ...], version: int) -> Mask | None:
    """None without a mask, or for an empty one."""
    if not subject.mask:
        return None
    mask = read_mask(subject.mask, subject.file, version)
    if not have_same_proportions(mask.shape, shape):
        raise UnreadableImage("a mask of other proportions than its scan")
    return mask if mask.any() else None


def _localisation(
    rows: Mapping[Subject, list[dict[str, Any]]], centre: Mapping[Subject, Hit]
) -> dict[str, Any] | None:
    if not centre:
        return None
    groups = [subject.group for subject in centre]
    runs = {
        run_rows[0]["run"]: summarise([Hit(*(row[name] for name in Hit._fields)) for row in run_rows], groups)
        for run_rows in zip(*(rows[subject] for subject in centre), strict=True)
    }
    return {"images": len(centre), "runs": runs, "centre": summarise(list(centre.values()), groups)}
