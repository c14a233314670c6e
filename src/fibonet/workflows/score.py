"""`validate` and `test`: score a run on its own split, or on other data."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from fibonet.data.cache import CachedScans
from fibonet.data.fingerprints import are_copies, row_keys, sketches
from fibonet.data.groups import find_groups
from fibonet.data.manifest import Manifest, folded
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError, some
from fibonet.evaluation.metrics import compute_metrics
from fibonet.inference.predictor import load_predictor
from fibonet.runs.folder import RunFolder
from fibonet.workflows.results import Result, describe, predict_rows, save_result

PathLike = str | os.PathLike[str]


def validate(run: PathLike, root: PathLike | None = None, output: PathLike | None = None) -> Result:
    """Score a run folder or checkpoint on its validation set, or on the data at `root`."""
    return _score("val", run, root, output)


def test(run: PathLike, root: PathLike | None = None, output: PathLike | None = None) -> Result:
    """Score a run folder or checkpoint on its test set, or on the data at `root`."""
    return _score("test", run, root, output)


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it wherever it is imported.


def _score(part: str, run: PathLike, root: PathLike | None, output: PathLike | None) -> Result:
    target = RunFolder(Path(output).expanduser()) if output else None
    if target:
        target.require_unused()
        target.require_outside(root)
    predictor = load_predictor(run)
    data = predictor.data
    source = replace(data.source, root=os.fspath(root) if root else data.source.root)
    if source.patient_pattern:
        # Other data need not follow the pattern, and the run's own split is already drawn.
        source = replace(source, patient_pattern=None, patient_folders=False)
    manifest = source.load()
    scans = CachedScans(manifest.files, data.preprocessing)

    keys, wanted = row_keys(manifest.scans, scans.digests), set(data.keys[part])
    rows = [row for row, key in enumerate(keys) if key in wanted]
    metrics = describe(data, notes=[])
    own_split = not root or not set(keys).isdisjoint(chain(*data.keys.values()))
    if root and not own_split:
        manifest, rows, metrics["split"] = _other_data(part, data, Path(root), manifest, scans)
        metrics["notes"] = manifest.notes
    elif len(rows) < len(wanted):
        raise FibonetError(
            f"{len(wanted) - len(rows)} of the run's {len(wanted)} {part} images are missing from "
            f"{source.root or manifest.folder}, or have changed. Point --data.root at the data as it was "
            "in training, or at new scans alone."
        )
    predictions = predict_rows(predictor, manifest, scans, rows)
    metrics[part] = compute_metrics(predictions)
    if target:
        return save_result(target, metrics, predictions)

    # A run trained with `score_test: false` gets its test scores now. Nothing in it is replaced.
    file = predictor.checkpoint.file.absolute()
    home = RunFolder.holding(file)
    if own_split and part == "test" and home and home.finished and home.kept_checkpoint == file:
        stored = home.read_metrics()
        if "test" not in stored:
            return save_result(home, stored | {"test": metrics["test"]}, predictions)
    return Result(metrics, predictions, None)


def _other_data(
    part: str, data: DataRecord, root: Path, manifest: Manifest, scans: CachedScans
) -> tuple[Manifest, list[int], dict[str, Any]]:
    """The manifest in the model's class names, the rows to score, and the entry for `metrics.json`."""
    given = [row for row, scan in enumerate(manifest.scans) if scan.split == part and not manifest.pooled]
    rows = given or [row for row, scan in enumerate(manifest.scans) if scan.split != "excluded"]

    names = {folded(name): name for name in data.classes}
    if unknown := sorted({label for row in rows if folded(label := manifest.scans[row].label) not in names}):
        raise FibonetError(
            f"{root} has classes that the model lacks: {some(unknown)}. "
            f"Rename or remove them; the model has {some(data.classes, 10)}."
        )
    renamed = [replace(scan, label=names.get(folded(scan.label), scan.label)) for scan in manifest.scans]

    # The epoch was chosen on the validation images, so a test must leave those out too.
    seen = data.sketches["train"] + (data.sketches["val"] if part == "test" else [])
    thumbnails = scans.thumbnails()
    groups = find_groups(thumbnails, [scan.patient for scan in manifest.scans])
    seen_groups = set(groups[are_copies(sketches(thumbnails), seen)].tolist())
    unseen = [row for row in rows if groups[row] not in seen_groups]
    if not unseen:
        raise FibonetError(f"{root} has no image that the model has not seen. Give other data.")
    left_out = len(rows) - len(unseen)
    split = {
        "kind": "other",
        "description": f"other data, {f'its own {part} set' if given else 'all of it'}",
        "images": {part: len(unseen), "excluded": left_out},
        "caveats": [
            f"Left out {left_out} images that the model has seen, or that share a group with one. "
            "Other scans of its training patients cannot be recognised."
        ],
    }
    return replace(manifest, scans=renamed), unseen, split
