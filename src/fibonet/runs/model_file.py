"""`model/model.json`, which describes a run's model when that is not a network."""

import json
from pathlib import Path
from typing import Any

from fibonet import __version__
from fibonet.errors import FibonetError
from fibonet.storage import write_json

# Covers the whole of `model/`.
FORMAT_VERSION = 2
_FILE = "model.json"


def write_description(folder: Path, description: dict[str, Any]) -> None:
    write_json(folder / _FILE, {"format_version": FORMAT_VERSION, "version": __version__} | description)


def read_description(folder: Path) -> dict[str, Any]:
    try:
        stored = json.loads((folder / _FILE).read_bytes())
        newer = stored["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise FibonetError(
            f"{folder / _FILE} is missing or damaged. Restore it, or repeat the run."
        ) from error
    if newer:
        raise FibonetError(f"{folder} was written by fibonet {stored['version']}. Upgrade to open it.")
    return stored
