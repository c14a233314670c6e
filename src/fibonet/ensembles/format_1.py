"""Model folders of format 1: a skops file, with the private state of scikit-learn 1.9.

The file is read as inert records, and no class that it names is imported. So the installed scikit-learn plays
no part in what the state means.
"""

import io
import json
from types import SimpleNamespace
from typing import Any
from zipfile import ZipFile

import numpy as np

from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.conversion import as_formula
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.rebuilt import Boosted, Refitted
from fibonet.ensembles.svm import KernelSVM, OneAgainstOne
from fibonet.ensembles.voting import FittedVote

FILE = "classifier.skops"
# By the names that they had then.
_OURS: dict[str, Any] = {
    "Duels": OneAgainstOne,
    "ELAPMC": ELAPMC,
    "ELM": ELM,
    "KernelSVM": KernelSVM,
    "StumpBoost": StumpBoost,
}
# XGBoost's snapshot is the UBJSON object {"Config": ..., "Model": ...}, of which only the model is portable.
_MODEL_KEY = b"L" + (5).to_bytes(8) + b"Model"


def read_records(archive: ZipFile) -> Any:
    def read(node: dict[str, Any]) -> Any:
        name, content = node["__class__"], node.get("content", {})
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "DictNode":
                return {key: read(value) for key, value in content.items()}
            case "NdArrayNode" if "file" in node:
                return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)[()]
            case "ListNode" | "TupleNode" | "NdArrayNode":
                return [read(item) for item in content]
            case "BytearrayNode":
                return archive.read(node["file"])
            case "TreeNode":
                return _tree(read(content))
            case "ObjectNode" if content.get("__loader__") == "DictNode":
                record = object.__new__(_OURS[name]) if name in _OURS else type(name, (), {})()
                vars(record).update(read(content))
                return record
        # Search trees, losses and random generators, which no answer needs.
        return None

    return read(json.loads(archive.read("schema.json")))


def as_model(record: Any) -> Any:
    """An ensemble's pipeline as a `FittedVote`; a grader as it is."""
    if isinstance(record, ELAPMC):
        return record
    (_, treatment), (_, vote) = record.steps
    voters = {name: _voter(voter) for name, voter in vote.named_estimators_.items()}
    treatment = None if treatment == "passthrough" else as_formula(treatment)
    return FittedVote(treatment, voters, vote.temperatures or [1.0] * len(voters), vote.voting)


def _voter(record: Any) -> Any:
    match name := type(record).__name__:
        case "KNeighborsClassifier" | "RadiusNeighborsClassifier":
            keys = ("n_neighbors", "radius", "weights", "algorithm", "p", "metric", "metric_params")
            settings = {key: value for key, value in vars(record).items() if key in (*keys, "outlier_label")}
            kind = "knn" if name == "KNeighborsClassifier" else name
            return Refitted(kind, settings, None, None, record._fit_X, record._y)
        case "XGBClassifier":
            model = np.frombuffer(record._Booster.handle.partition(_MODEL_KEY)[2][:-1], np.uint8)
            return Boosted("xgboost", {"missing": record.missing}, None, None, model)
        case "SVC" | "NuSVC":
            record.n_support_ = record._n_support
    return record if type(record) in _OURS.values() else as_formula(record)


def _tree(state: dict[str, Any]) -> SimpleNamespace:
    nodes = state["nodes"]
    return SimpleNamespace(
        children_left=nodes["left_child"],
        children_right=nodes["right_child"],
        feature=nodes["feature"],
        threshold=nodes["threshold"],
        value=state["values"],
    )
