"""A fitted model in a run's `model/` folder. Opening one reads arrays and JSON, and runs nothing from it."""

import io
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import sklearn

from fibonet.ensembles import format_1, format_2
from fibonet.ensembles.classifiers import import_xgboost
from fibonet.ensembles.rebuilt import Boosted, Rebuilt
from fibonet.errors import FibonetError
from fibonet.runs.model_file import read_description, write_description
from fibonet.storage import replacing


def save_model(folder: Path, description: dict[str, Any], model: Any) -> None:
    """`model` is a `FittedVote`, or one of fibonet's own classifiers."""
    with replacing(folder / format_2.FILE) as draft, ZipFile(draft, "w") as archive:
        format_2.write(archive, model)
    write_description(folder, description | {"libraries": dict(map(_library, _rebuilt(model)))})


def load_model(folder: Path) -> Any:
    description = read_description(folder)
    is_old = description["format_version"] == 1
    file = folder / (format_1.FILE if is_old else format_2.FILE)
    try:
        with ZipFile(file) as archive:
            model = format_1.read_records(archive) if is_old else format_2.read(archive)
    except PermissionError, MemoryError:
        raise
    except Exception as error:  # A cut or foreign file can fail in any way.
        raise FibonetError(f"{file} is missing or damaged. Restore it, or repeat the run.") from error
    if is_old:
        try:
            model = format_1.as_model(model)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise FibonetError(
                f"{file} holds a model that this release does not open. Use fibonet {description['version']} "
                "with the scikit-learn that the run's metrics.json names, or repeat the run."
            ) from error
    for voter in _rebuilt(model):
        _check(voter, file, description.get("libraries", {}))
    return model


def require_storable(model: Any, name: str) -> None:
    try:
        with ZipFile(io.BytesIO(), "w") as archive:
            format_2.write(archive, model)
    except TypeError as error:
        raise FibonetError(
            f"{name} cannot be stored with a setting of type {error}. Give it plain values."
        ) from error


def _check(voter: Rebuilt, file: Path, written_with: dict[str, str]) -> None:
    library, installed = _library(voter)
    try:
        voter.check()
    except MemoryError:
        raise
    except Exception as error:  # Another release can fail in any way.
        earlier = written_with.get(library, "of an earlier release")
        if earlier == installed:
            cause, remedy = "on another machine or with other libraries", "Use the run where it was made"
        else:
            cause, remedy = f"with {library} {earlier}", "Install that version"
        raise FibonetError(
            f"{file} was written {cause}, and its {voter.kind} does not give the same answers under "
            f"{library} {installed} here. {remedy}, or repeat the run."
        ) from error


def _rebuilt(model: Any) -> list[Rebuilt]:
    return [voter for voter in getattr(model, "voters", {}).values() if isinstance(voter, Rebuilt)]


def _library(voter: Rebuilt) -> tuple[str, str]:
    """The name and version of what builds it here."""
    if isinstance(voter, Boosted):
        return "xgboost", import_xgboost().__version__
    return "scikit-learn", sklearn.__version__
