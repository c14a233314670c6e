"""One pass over a data set's files: what each is, and which cannot be read."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fibonet.data.fingerprints import content_digest
from fibonet.data.images import open_image
from fibonet.data.manifest import Manifest, Scan
from fibonet.data.preprocessing import Pixels, thumbnail
from fibonet.data.reading import Reader, describe_unreadable
from fibonet.errors import FibonetError

_COMMONEST_SIZES = 10


class FileFacts(NamedTuple):
    digest: bytes
    size: int
    width: int
    height: int
    format: str
    mode: str


@dataclass(frozen=True)
class Inventory:
    """`manifest`, `files` and `thumbnails` cover the readable scans; `unreadable` has the others' reasons."""

    manifest: Manifest
    files: list[FileFacts]
    thumbnails: Pixels
    unreadable: dict[str, str]

    @classmethod
    def read(cls, manifest: Manifest) -> Inventory:
        reader = Reader(manifest.files, _inspect, "Reading")
        results = dict(iter(reader))
        if not results:
            raise FibonetError(describe_unreadable(reader.failures))
        named = zip(manifest.scans, reader.paths, strict=True)
        return cls(
            replace(manifest, scans=[manifest.scans[row] for row in results]),
            [facts for facts, _ in results.values()],
            np.stack([pixels for _, pixels in results.values()]),
            {scan.path: reader.failures[file] for scan, file in named if file in reader.failures},
        )

    @property
    def scans(self) -> list[Scan]:
        return self.manifest.scans


def describe_files(inventory: Inventory) -> dict[str, Any]:
    paths = [PurePosixPath(scan.path) for scan in inventory.scans]
    files, by_suffix = inventory.files, Image.registered_extensions()
    return {
        "formats": dict(Counter(file.format for file in files).most_common()),
        "modes": dict(Counter(file.mode for file in files).most_common()),
        "suffixes": dict(Counter(path.suffix for path in paths).most_common()),
        "commonest_sizes": dict(
            Counter(f"{f.width}x{f.height}" for f in files).most_common(_COMMONEST_SIZES)
        ),
        "misnamed": {
            str(path): file.format
            for path, file in zip(paths, files, strict=True)
            if by_suffix.get(path.suffix.lower(), file.format) != file.format
        },
        "blank": [
            str(path) for path, pixels in zip(paths, inventory.thumbnails, strict=True) if not pixels.any()
        ],
        "names_in_several_folders": sum(n > 1 for n in Counter(path.name for path in paths).values()),
    }


def _inspect(content: bytes) -> tuple[FileFacts, Pixels]:
    pixels = thumbnail(content)
    with open_image(content) as image:
        kind = {"MPO": "JPEG", "PPM": "medical"}.get(str(image.format), str(image.format))
        return FileFacts(content_digest(content), len(content), *image.size, kind, image.mode), pixels
