"""`predict`: classify files and folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from fibonet.data.files import list_files
from fibonet.data.reading import Reader, describe_unreadable
from fibonet.errors import FibonetError
from fibonet.inference.predictor import load_predictor
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import COLUMNS, Predictions

PathLike = str | os.PathLike[str]


def predict(
    run: PathLike, inputs: PathLike | Sequence[PathLike], output: PathLike | None = None
) -> Predictions:
    """Classify image files, and folders with all that is below them.

    Unreadable files raise an error that names them, after the others have been written to `output`.
    """
    target = Path(output).expanduser() if output else None
    if target:
        _require_replaceable(target)
    files = _image_files([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    predictor = load_predictor(run)

    reader = Reader(files, predictor.data.preprocessing.image, "Predicting")
    probabilities = predictor.predict_images(image for _, image in reader)
    paths = [file.as_posix() for file in files if file not in reader.failures]
    predictions = Predictions(paths, [""] * len(paths), predictor.classes, probabilities)
    if target and paths:
        predictions.save(target)
    if reader.failures:
        rest = f"\nThe other {len(paths)} are classified in {target}." if target and paths else ""
        raise FibonetError(describe_unreadable(reader.failures) + rest)
    return predictions


def _image_files(inputs: Sequence[PathLike]) -> list[Path]:
    files = []
    for path in (Path(given).expanduser() for given in inputs):
        if not path.exists():
            raise FibonetError(f"{path} does not exist. Give image files or folders.")
        found = [path / name for name in list_files(path).images] if path.is_dir() else [path]
        if not found:
            raise FibonetError(f"{path} has no images. Give image files, or folders that hold some.")
        files += found
    return list(dict.fromkeys(files))


def _require_replaceable(file: Path) -> None:
    """Only an earlier output of `predict` may be replaced."""
    run = RunFolder(file.parent)
    if file == run.predictions and (run.started or run.finished):
        raise FibonetError(f"{file} is the place of a run's test predictions. Choose another --output.")
    if not file.exists():
        return
    if not file.is_file():
        raise FibonetError(f"{file} is not a file. Give --output the name of a CSV file.")
    with file.open("rb") as existing:
        start = existing.read(100)
    if start and not start.startswith(",".join(COLUMNS).encode()):
        raise FibonetError(f"{file} exists and is not a table of predictions. Choose another --output.")
