"""A model and a data module made to agree, so that no score comes from other pixels, classes or splits."""

import logging
from dataclasses import replace
from typing import Any

from fibonet.data.datamodule import HeldOut, ScanDataModule, class_numbers
from fibonet.data.preprocessing import DEFAULT_SIZE
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.evaluation.external import prepare_external
from fibonet.inference.checkpoint import Checkpoint
from fibonet.models import Architecture
from fibonet.models.grids import NoGrid
from fibonet.models.locator import Located
from fibonet.models.probing import NoHead
from fibonet.readers.base import GREY

log = logging.getLogger(__name__)


def size_for_network(data: ScanDataModule, architecture: Architecture, trained_on: DataRecord | None) -> None:
    """For training: the data's own settings and, where it names no size, the model's."""
    size = data.image_size or (trained_on.preprocessing.size if trained_on else architecture.default_size)
    size = size or DEFAULT_SIZE
    if trained_on:
        data.adopt(replace(trained_on.preprocessing, size=size, crop=data.crop))
    else:
        data.adopt_size(size)


def with_locator(architecture: Architecture, data: ScanDataModule, wanted: bool | None) -> Architecture:
    """`wanted` is `model.locate`. With None, any network that can have a locator gets one, given masks."""
    if wanted is False:
        return architecture
    if not data.masks.count_tumours(data.split.rows("train")):
        if wanted:
            raise FibonetError(
                "model.locate needs training scans with a tumour mask. Add masks, or --finder shipped."
            )
        return architecture
    try:
        return Located.around(architecture, data.preprocessing.size)
    except (NoGrid, NoHead) as error:
        if wanted:
            raise FibonetError(f"{error} Or leave out model.locate.") from error
        log.info("The masks are not used, as this network cannot have a locator. %s", error)
        return architecture


def hold_out(data: ScanDataModule, trained_on: DataRecord, part: str) -> None:
    """For scoring: the model's own preprocessing and split or, in other data, the scans that it never met."""
    data.adopt(trained_on.preprocessing)
    cohort, keys = data.cohort, trained_on.keys["val" if part == "val" else "test"]
    rows = cohort.rows_with(keys)
    is_own_split = 0 < len(keys) <= len(rows) and trained_on.is_of(data.source.root, cohort)
    if not is_own_split and part == "predict":
        rows = list(range(len(cohort.keys)))
    elif not is_own_split:
        cohort, rows, split = prepare_external(part, trained_on, cohort, {}, None)
        log.warning("These are not the model's own scans. %s", " ".join(split["caveats"]))
    data.held_out[part] = HeldOut(rows, class_numbers(cohort.manifest, trained_on.classes))


def require_same_data(then: DataRecord, now: DataRecord, model: object) -> None:
    was, is_now = then.preprocessing, now.preprocessing
    _require_same(model, f"data.image_size ({was.size})", was.size, is_now.size)
    _require_same(model, f"data.crop ({was.crop})", was.crop, is_now.crop)
    _require_same(
        model, f"data.sequences ({','.join(was.sequences) or GREY})", was.sequences, is_now.sequences
    )
    # On another split, images that the model has learnt would be tested.
    _require_same(model, "set of scans or split", then.split["identity"], now.split["identity"])


def require_same_recipe(stored: Checkpoint, architecture: Architecture, settings: dict[str, Any]) -> None:
    """The stored optimiser and schedule would silently beat any change."""
    _require_same(stored.file, "network", stored.architecture.without_locator, architecture)
    for name in [*stored.settings, "optimizer", "lr_scheduler"]:
        then = stored.settings.get(name)
        _require_same(stored.file, f"{name} ({then})", then, settings.get(name))


def _require_same(model: object, what: str, then: object, now: object) -> None:
    if then != now:
        raise FibonetError(
            f"{model} was trained with a different {what}. Resume with its own config and data, "
            "or start afresh, without a checkpoint."
        )
