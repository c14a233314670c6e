"""Model folders of format 2: a zip archive of one JSON file and the arrays that it names."""

import io
import json
from functools import partial
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.fitted import FittedVote
from fibonet.ensembles.formulas import FORMULAS
from fibonet.ensembles.rebuilt import Boosted, Refitted
from fibonet.ensembles.svm import KernelSVM, OneAgainstOne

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
    "vote": FittedVote,
    "xgboost": Boosted,
}
_NAMES = {part: name for name, part in (_CLASSES | FORMULAS).items()}


def write(archive: ZipFile, model: Any) -> None:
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


def read(archive: ZipFile) -> Any:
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
