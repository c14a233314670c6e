"""Settings as values that YAML and weights-only loading accept."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np


def as_plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    # An Architecture, whose own module would bring torch along.
    if hasattr(value, "to_config"):
        return as_plain(value.to_config())
    return os.fspath(value) if isinstance(value, os.PathLike) else value
