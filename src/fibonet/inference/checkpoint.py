"""What fibonet adds to a Lightning checkpoint, and reading one without running any of its content."""

import warnings
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fibonet.data.grouping import previews
from fibonet.data.preprocessing import VERSION
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.models import Architecture
from fibonet.runs import formats
from fibonet.runs.folder import RunFolder
from fibonet.storage import write_tensors

# What was in force before each of these became a setting.
_EARLIER_SETTINGS = {
    "model.optimizer": "adamw",
    "model.flip_average": False,
    "model.factors": False,
    "model.locate": False,
    "teacher": None,
    "finder": None,
}


def preprocessing_version(run: RunFolder) -> int:
    """Of a run or series, finished or not; today's for one that has stored nothing yet."""
    if run.finished:
        stored = run.read_metrics().get("preprocessing", {})
        # An ensemble has an entry for each extractor.
        return stored.get("version") or min((entry["version"] for entry in stored.values()), default=VERSION)
    if checkpoint := max(run.checkpoints.glob("*.ckpt"), default=None):
        return read_checkpoint(checkpoint).data.preprocessing.version
    return next(map(preprocessing_version, run.members.values()), VERSION)


def grouping_version(run: RunFolder) -> int:
    """The rule by which a run or series drew its splits; today's for one that has stored nothing yet."""
    if run.finished:
        stored = run.read_metrics()["split"].get("grouping_version", previews.VERSION)
    elif checkpoint := max(run.checkpoints.glob("*.ckpt"), default=None):
        stored = read_checkpoint(checkpoint).data.split["grouping_version"]
    else:
        return next(map(grouping_version, run.members.values()), previews.VERSION)
    # No series or sweep was drawn by the first rule.
    return max(stored, previews.EARLIER_VERSION)


@dataclass(frozen=True)
class Checkpoint:
    """A network and what it was trained on.

    Attributes:
        temperature: None until a run finishes, without a validation set, and in format 1.
        probe: For a finished network of the user's own, its `checked_probe`.
    """

    file: Path
    architecture: Architecture
    data: DataRecord
    settings: dict[str, Any]
    weights: dict[str, Tensor]
    epochs: int
    seconds: float
    temperature: float | None
    probe: list[float] | None


def checkpoint_entries(
    architecture: Architecture, data: DataRecord, settings: dict[str, Any], seconds: float
) -> dict[str, Any]:
    """Plain values only, which weights-only loading accepts."""
    return {
        "fibonet": {
            **formats.CHECKPOINT.header(),
            "network": architecture.to_plain(),
            "data": data.to_plain(),
            "settings": settings,
            "seconds": seconds,
            "temperature": None,
        }
    }


def finished(checkpoint: Checkpoint, temperature: float | None, probe: list[float] | None) -> Checkpoint:
    """Writes both into the checkpoint's file."""
    stored = torch.load(checkpoint.file, map_location="cpu", weights_only=True)
    stored["fibonet"] |= formats.CHECKPOINT.header() | {"temperature": temperature, "probe": probe}
    write_tensors(checkpoint.file, stored)
    return replace(checkpoint, temperature=temperature, probe=probe)


def read_checkpoint(file: Path) -> Checkpoint:
    if not file.is_file():
        raise FibonetError(
            f"{file} is not a checkpoint file. Give checkpoints/last.ckpt or best.ckpt of a run."
        )
    try:
        # torch reads past a wrong checksum.
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(file, map_location="cpu", weights_only=True)
        return parse_checkpoint(stored, file)
    except FibonetError as error:
        raise FibonetError(f"{file}: {error}") from error
    except PermissionError:
        raise
    except Exception as error:  # A cut or foreign file can fail in any way.
        raise FibonetError(
            f"{file} is damaged, or is not a fibonet checkpoint. Give another from a run's checkpoints/."
        ) from error


def parse_checkpoint(stored: dict[str, Any], file: Path) -> Checkpoint:
    entry = stored["fibonet"]
    formats.CHECKPOINT.require_known(entry, "It")
    return Checkpoint(
        file=file,
        architecture=Architecture.from_plain(entry["network"]),
        data=DataRecord.from_plain(entry["data"]),
        settings=_EARLIER_SETTINGS | entry["settings"],
        weights={
            name.removeprefix("network."): value
            for name, value in stored["state_dict"].items()
            if name.startswith("network.")
        },
        epochs=stored["epoch"] + 1,
        seconds=entry.get("seconds", 0.0),
        temperature=entry.get("temperature"),
        probe=entry.get("probe"),
    )
