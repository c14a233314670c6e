"""From a slice back to the stored pixels that it was read from."""

from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import format_of, read_blocks
from fibonet.readers.geometry import Block
from fibonet.readers.orientation import turned
from fibonet.readers.reading import file_and_part

# With the slices first, and last.
_ARRAY_TURNS = ([[0, 1], [1, 1], [2, 1]], [[2, 1], [1, 1], [0, 1]])


class SliceSource(NamedTuple):
    """A slice is at `level` among those of a `block` of a `file`."""

    file: Path
    block: Block
    level: int

    def turned_alike(self, picture: NDArray[Any]) -> NDArray[Any]:
        """A picture over a stored frame, turned as the frame is. Slices that were cut anew have no frame."""
        turn = self.block.turn
        if not self.block.frames or turn is None or turn[0, 0] != 0:
            return picture
        return turned(picture[None], turn)[0]


def require_one_orientation(scan: Path, mask: Path, version: int) -> None:
    """An array has no header, so it lies over another file only if that is stored as arrays are read."""
    has_header = [not format_of(file).read_contents for file in (scan, mask)]
    if has_header[0] == has_header[1] or not mask.is_file():
        return
    turns = [block.turn for file in (scan, mask) for block in read_blocks(file, version)]
    if any(turn is not None and turn.tolist() not in _ARRAY_TURNS for turn in turns):
        raise UnreadableImage(
            f"it or its mask {mask.name} is an array, which does not say which way up it is; "
            "save both in one format"
        )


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
