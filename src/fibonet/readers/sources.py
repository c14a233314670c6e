"""From a slice back to the stored pixels that it was read from."""

from pathlib import Path
from typing import NamedTuple

from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import read_blocks
from fibonet.readers.geometry import Block
from fibonet.readers.reading import file_and_part


class SliceSource(NamedTuple):
    """A slice is at `level` among those of a `block` of a `file`."""

    file: Path
    block: Block
    level: int


class SliceSources:
    """Reads a file's header once, when one of its slices is first asked for."""

    def __init__(self, version: int) -> None:
        self.version = version
        self._by_file: dict[Path, list[SliceSource]] = {}

    def of(self, path: Path) -> SliceSource | None:
        """None for a picture, which has no geometry, and for what reading will report."""
        name, part = file_and_part(str(path))
        sources = self.in_file(Path(name))
        number = int(part) if part.isdigit() else 1
        return sources[number - 1] if 1 <= number <= len(sources) else None

    def in_file(self, file: Path) -> list[SliceSource]:
        if file not in self._by_file:
            try:
                blocks = read_blocks(file, self.version)
            except UnreadableImage:
                blocks = []
            self._by_file[file] = [
                SliceSource(file, block, level) for block in blocks for level in range(block.turned_shape[0])
            ]
        return self._by_file[file]
