"""`validate` and `test`: score a run on its own split, or on other data."""

from pathlib import Path

from fibonet.data.manifests.class_names import ClassMap
from fibonet.evaluation.results import Result
from fibonet.inference.loading import load_predictor
from fibonet.inference.predictor import ScoreRequest
from fibonet.runs.folder import RunFolder
from fibonet.storage import PathLike, require_outside


def validate(
    run: PathLike,
    root: PathLike | None = None,
    output: PathLike | None = None,
    class_map: ClassMap | None = None,
    patient_pattern: str | None = None,
    patient_folders: bool | None = None,
    accelerator: str = "auto",
    table: PathLike | None = None,
    label_column: str | None = None,
    site_pattern: str | None = None,
) -> Result:
    """Score a run folder or checkpoint on its validation set, or on the data at `root`."""
    return _score(
        "val",
        run,
        root,
        output,
        class_map,
        patient_pattern,
        patient_folders,
        accelerator,
        table,
        label_column,
        site_pattern,
    )


def test(
    run: PathLike,
    root: PathLike | None = None,
    output: PathLike | None = None,
    class_map: ClassMap | None = None,
    patient_pattern: str | None = None,
    patient_folders: bool | None = None,
    accelerator: str = "auto",
    table: PathLike | None = None,
    label_column: str | None = None,
    site_pattern: str | None = None,
) -> Result:
    """Score a run folder or checkpoint on its test set, or on the data at `root`."""
    return _score(
        "test",
        run,
        root,
        output,
        class_map,
        patient_pattern,
        patient_folders,
        accelerator,
        table,
        label_column,
        site_pattern,
    )


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it wherever it is imported.


def _score(
    part: str,
    run: PathLike,
    root: PathLike | None,
    output: PathLike | None,
    class_map: ClassMap | None,
    patient_pattern: str | None,
    patient_folders: bool | None,
    accelerator: str,
    table: PathLike | None,
    label_column: str | None,
    site_pattern: str | None,
) -> Result:
    target = RunFolder(Path(output).expanduser()) if output else None
    if target:
        target.require_unused()
        require_outside(target.path, root)
    path = Path(run).expanduser()
    request = ScoreRequest(
        part,
        path,
        root,
        target,
        class_map,
        patient_pattern,
        patient_folders,
        table,
        label_column,
        site_pattern,
    )
    return load_predictor(path, accelerator).score(request)
