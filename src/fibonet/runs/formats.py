"""The version of each format that fibonet writes and opens again. Every earlier version must still open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fibonet import __version__
from fibonet.errors import FibonetError


@dataclass(frozen=True)
class StoredFormat:
    version: int

    def header(self) -> dict[str, Any]:
        """The opening entries of a stored file: its format, and the release that wrote it."""
        return {"format_version": self.version, "version": __version__}

    def require_known(self, stored: Mapping[str, Any], source: object) -> None:
        """Refuses a later format. A damaged header raises KeyError or TypeError, for the caller to word."""
        if stored["format_version"] > self.version:
            writer = f"fibonet {stored['version']}" if "version" in stored else "a later fibonet"
            raise FibonetError(f"{source} was written by {writer}. Upgrade to open it.")


# Every file of the folder but `checkpoints/` and `model/`, which carry their own.
RUN_FOLDER = StoredFormat(4)
CHECKPOINT = StoredFormat(4)
MODEL_FOLDER = StoredFormat(2)
ONNX = StoredFormat(2)
SWEEP = StoredFormat(1)
