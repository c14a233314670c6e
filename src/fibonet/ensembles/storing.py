"""A fitted model in a run's `model/` folder. Opening one reads arrays and JSON, and runs nothing from it.

Format 2 is a zip archive of one JSON file and the arrays that it names.
"""

import io
import json
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
import sklearn

from fibonet.ensembles import format_1
from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.classifiers import import_xgboost
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.formulas import FORMULAS
from fibonet.ensembles.logistic import TunedLogistic
from fibonet.ensembles.rebuilt import Boosted, Rebuilt, Refitted
from fibonet.ensembles.svm import KernelSVM, OneAgainstOne
from fibonet.ensembles.voting import FittedVote
from fibonet.errors import FibonetError
from fibonet.runs.folder import read_description, write_description
from fibonet.storage import replacing

FILE = "classifier.zip"
_INDEX = "classifier.json"
# Files hold these names and each object's attributes. The classes may move, or be renamed.
_CLASSES: dict[str, Any] = {
    "el_apmc": ELAPMC,
    "elm": ELM,
    "kernel_svm": KernelSVM,
    "one_against_one": OneAgainstOne,
    "refitted": Refitted,
    "stump_boost": StumpBoost,
    "tuned_logistic": TunedLogistic,
    "vote": FittedVote,
    "xgboost": Boosted,
}
_NAMES = {part: name for name, part in (_CLASSES | FORMULAS).items()}


def save_model(folder: Path, description: dict[str, Any], model: Any) -> None:
    """`model` is a `FittedVote`, or one of fibonet's own classifiers."""
    with replacing(folder / FILE) as draft, ZipFile(draft, "w") as archive:
        _write(archive, model)
    write_description(folder, description | {"libraries": dict(map(_library, _rebuilt(model)))})


def load_model(folder: Path) -> Any:
    description = read_description(folder)
    is_old = description["format_version"] == 1
    file = folder / (format_1.FILE if is_old else FILE)
    try:
        with ZipFile(file) as archive:
            model = format_1.read_records(archive) if is_old else _read(archive)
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
            _write(archive, model)
    except TypeError as error:
        raise FibonetError(
            f"{name} cannot be stored with a setting of type {error}. Give it plain values."
        ) from error


def _write(archive: ZipFile, model: Any) -> None:
    """What is neither plain data nor a known part is a `TypeError`."""

    def add(name: str, content: bytes | memoryview, compress: bool) -> str:
        archive.writestr(ZipInfo(name), content, ZIP_DEFLATED if compress else ZIP_STORED)
        return name

    def terms(values: dict[str, Any]) -> dict[str, Any]:
        # Private attributes are caches.
        return {key: plain(value) for key, value in values.items() if not key.startswith("_")}

    def plain(value: Any) -> Any:
        match value:
            case None | str() | int() | float() if not isinstance(value, np.generic):
                return value
            case list() | tuple():
                return [plain(item) for item in value]
            case dict():
                # As pairs, because the keys of class weights are numbers.
                return {"pairs": plain(list(value.items()))}
            case np.ndarray() | np.generic():
                array = np.array(value.tolist()) if value.dtype == object else value
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                # Floats hardly shrink, and would load slowly.
                compress = array.dtype.kind != "f"
                return {"array": add(f"{len(archive.filelist)}.npy", buffer.getbuffer(), compress)}
            case partial() if value.func in _NAMES:
                return {"formula": _NAMES[value.func], "terms": terms(value.keywords)}
            case _ if type(value) in _NAMES:
                return {"object": _NAMES[type(value)], "terms": terms(vars(value))}
            case _ if value in FORMULAS.values():
                return plain(partial(value))
        raise TypeError(type(value).__name__)

    add(_INDEX, json.dumps(plain(model)).encode(), compress=True)


def _read(archive: ZipFile) -> Any:
    def built(node: dict[str, Any]) -> Any:
        match node:
            case {"pairs": pairs}:
                return dict(pairs)
            case {"array": name}:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)[()]
            case {"formula": name, "terms": terms}:
                return partial(FORMULAS[name], **terms)
            case {"object": name, "terms": terms}:
                part = object.__new__(_CLASSES[name])
                vars(part).update(terms)
                return part
        return node

    return json.loads(archive.read(_INDEX), object_hook=built)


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
